// Give the scores of the week under the pointer, and go to that week's row on a click.
const timeline = document.querySelector(".timeline");
const readout = timeline.querySelector("output");

function findWeek({ target, clientX }) {
  const box = target.closest(".track")?.getBoundingClientRect();
  if (!box) return {};
  const place = Math.floor(((clientX - box.left) / box.width) * timeline.dataset.weeks);
  const day = new Date(Date.parse(timeline.dataset.first) + place * 7 * 86400000);
  return { place, row: document.getElementById(day.toISOString().slice(0, 10)), neighbour: target.closest("[data-scores]") };
}

function tellNeighbour(neighbour, place) {
  const score = neighbour.dataset.scores.split(",")[place]; // "t" follows a score that was typed in.
  return `${neighbour.querySelector("a").textContent} ${score.replace("t", " typed in") || "no score"}`;
}

function tellOwn(row) {
  const codes = row.closest("table").querySelectorAll("th.score");
  return [...row.querySelectorAll(".score")].map((cell, column) => `${codes[column].textContent} ${cell.textContent.trim()}`).join(", ");
}

function openWeek() {
  const row = document.getElementById(location.hash.slice(1));
  row?.closest("details")?.setAttribute("open", "");
  row?.scrollIntoView();
}

timeline.addEventListener("pointermove", (event) => {
  const { place, row, neighbour } = findWeek(event);
  if (row) readout.value = `Week to ${row.id}: ${neighbour ? tellNeighbour(neighbour, place) : tellOwn(row)}`;
});
timeline.addEventListener("click", (event) => {
  const { row, neighbour } = findWeek(event);
  if (row) location.href = `${neighbour?.querySelector("a").href ?? ""}#${row.id}`;
});
addEventListener("hashchange", openWeek);
openWeek();
