// The buttons are listed, since Plotly's own choice has one that uploads the chart to its cloud.
const config = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  plotlyServerURL: "",
  modeBarButtons: [["toImage"], ["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetViews"]],
  toImageButtonOptions: { format: "svg" },
};

// A figure is drawn when it first comes near the window, so that a large report opens at once.
const nearby = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    nearby.unobserve(target);
    const { data, layout } = JSON.parse(target.dataset.figure);
    target.style.height = `${layout.height}px`;
    Plotly.newPlot(target, data, layout, config);
  }
}, { rootMargin: "1000px" });
document.querySelectorAll(".plot").forEach((plot) => nearby.observe(plot));

document.querySelector("#latency")?.addEventListener("change", ({ target }) => {
  document.querySelectorAll(".at-latency").forEach((tables, index) => {
    tables.hidden = index !== target.selectedIndex;
  });
});
