// Name the week under the pointer, and go to its row of the table on a click.
const timeline = document.querySelector(".timeline");
const readout = timeline.querySelector("output");

function findRow({ target, clientX }) {
  const box = target.closest(".track")?.getBoundingClientRect();
  const place = box && Math.floor(((clientX - box.left) / box.width) * timeline.dataset.weeks);
  const day = box && new Date(Date.parse(timeline.dataset.first) + place * 7 * 86400000);
  return day && document.getElementById(day.toISOString().slice(0, 10));
}

timeline.addEventListener("pointermove", (event) => {
  const row = findRow(event);
  if (row) readout.value = `${row.id}: ${[1, 2, 3].map((column) => `C${column} ${row.cells[column].textContent}`).join(", ")}`;
});
timeline.addEventListener("click", (event) => {
  const row = findRow(event);
  if (row) location.hash = row.id;
});
