// The buttons are listed, since Plotly's own choice has one that uploads the chart to its cloud.
const config = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  plotlyServerURL: "",
  modeBarButtons: [["toImage"], ["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetViews"]],
  toImageButtonOptions: { format: "svg" },
};
const PRINTED_WIDTH = 640;
const plots = [...document.querySelectorAll(".plot")];

// Without a width, it fills its box.
function draw(plot, width) {
  const { data, layout } = JSON.parse(plot.dataset.figure);
  Plotly.newPlot(plot, data, { ...layout, width }, { ...config, responsive: !width });
}

// A figure is drawn when it first comes near the window, so that a large report opens at once.
const nearby = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    nearby.unobserve(target);
    draw(target);
  }
}, { rootMargin: "1000px" });
plots.forEach((plot) => nearby.observe(plot));

// Paper cannot be scrolled or unfolded.
addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("section > details:not([open])")];
  folded.forEach((details) => (details.open = true));
  nearby.disconnect();
  plots.forEach((plot) => draw(plot, PRINTED_WIDTH));
  addEventListener("afterprint", () => {
    folded.forEach((details) => (details.open = false));
    plots.forEach((plot) => nearby.observe(plot));
  }, { once: true });
});

// On Back, a browser may put an earlier choice into the picker, and sends no event for that.
const picker = document.querySelector("#latency");
function showPicked() {
  document.querySelectorAll(".at-latency").forEach((tables, index) => {
    tables.hidden = index !== (picker?.selectedIndex ?? 0);
  });
}
picker?.addEventListener("change", showPicked);
addEventListener("pageshow", showPicked);

// In a frame, as in MLflow's preview, the page has no address that a link could add to.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || window === window.top) return;
  event.preventDefault();
  document.querySelector(link.getAttribute("href")).scrollIntoView();
});
