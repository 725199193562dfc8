// Runs ahead of MLflow's own script, in the page that `simtune ui` serves.
(() => {
  if (!location.hash) location.replace(document.currentScript.dataset.start);

  // On a first visit, MLflow shows its menus for traces, and a chat panel that hides columns.
  localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
  localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";

  // MLflow applies a saved view only while the address has no filter or order, and then adds the
  // view's own. So after Back or a reload, they are taken out until the view is applied again.
  const FACETS = [
    "searchFilter", "orderByKey", "orderByAsc", "startTime",
    "lifecycleFilter", "modelVersionFilter", "datasetsFilter",
  ];
  const hasFacets = (query) => FACETS.some((name) => query.has(name));
  const place = () => {
    const [path, query] = location.hash.split(/\?(.*)/);
    return { path, query: new URLSearchParams(query) };
  };
  let waiting;

  function applyViewAgain() {
    clearInterval(waiting);
    const wanted = location.hash, { path, query } = place();
    const view = query.get("viewStateShareKey");
    if (!view || !hasFacets(query)) return;
    FACETS.forEach((name) => query.delete(name));
    history.replaceState(history.state, "", `${path}?${query}`);
    waiting = setInterval(() => {
      const now = place();
      const left = now.path !== path || now.query.get("viewStateShareKey") !== view;
      if (left || hasFacets(now.query)) clearInterval(waiting);
      if (left || !hasFacets(now.query) || location.hash === wanted) return;
      // The user had a filter or an order of their own.
      history.replaceState(history.state, "", wanted);
      dispatchEvent(new PopStateEvent("popstate", { state: history.state }));
    }, 50);
  }
  applyViewAgain();
  addEventListener("popstate", (event) => event.isTrusted && applyViewAgain());
})();
