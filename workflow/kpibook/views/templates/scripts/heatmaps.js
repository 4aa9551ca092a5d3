// The heatmaps: mouse and keys, and week labels that stay in view. Each opens at its newest weeks.
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const tables = [...document.querySelectorAll("table.heat")];
const barHeight = () => (getComputedStyle(form).position === "sticky" ? form.offsetHeight : 0);

function move(table, event) {
  const rows = [...table.tBodies[0].rows].filter((row) => !row.hidden);
  const [cell, step] = [table.querySelector("td.cursor"), STEPS[event.key]];
  if (event.altKey || event.metaKey) return; // With the left arrow, these are Back.
  if (event.key === "Enter" && cell) {
    openCell(cell);
  } else if (step) {
    const row = cell ? rows.indexOf(cell.parentElement) + step[0] : 0;
    const next = rows[row]?.cells[cell ? cell.cellIndex + step[1] : data.weeks.length];
    if (next?.tagName === "TD") {
      setCursor(next);
      next.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
  } else {
    return;
  }
  event.preventDefault();
}

function describeCell(cell) {
  const [refdes, metric] = [cell.parentElement.dataset.names, cell.closest("table").dataset.metric];
  const verdict = data.lines[data.why[refdes][cell.cellIndex - 1][metric][0]]?.[1] ?? "not scored";
  return `${data.plain[refdes]}\n${data.metrics[metric][0]} in the week to ${data.weeks[cell.cellIndex - 1]}: ${verdict}`;
}

// `position: sticky` holds to the nearest box that scrolls, so a table with a scroll bar needs this.
function pinLabels() {
  for (const table of tables) {
    const [box, head] = [table.parentElement, table.tHead];
    box.classList.toggle("fits", table.offsetWidth <= box.clientWidth + 1);
    const above = barHeight() - table.getBoundingClientRect().top;
    const down = box.classList.contains("fits") ? 0 : Math.min(above, table.offsetHeight - head.offsetHeight);
    head.style.translate = down > 0 ? `0 ${down}px` : "";
  }
}

const watcher = new ResizeObserver(() => {
  document.documentElement.style.setProperty("--bar", `${barHeight()}px`);
  pinLabels();
});
watcher.observe(form);
addEventListener("scroll", pinLabels, { passive: true });
for (const table of tables) {
  watcher.observe(table.parentElement);
  table.parentElement.scrollLeft = table.offsetWidth;
  table.tBodies[0].addEventListener("mouseover", ({ target }) => target.tagName === "TD" && (target.title = describeCell(target)));
  table.addEventListener("keydown", (event) => move(table, event));
  table.tBodies[0].addEventListener("click", ({ target }) => target.tagName === "TD" && openCell(target));
}
