const buttons = [...document.querySelectorAll("nav button")];
const search = document.querySelector("nav input");
let status = "";

function filter() {
  const text = search.value.trim().toLowerCase();
  for (const entry of document.querySelectorAll("[data-name]")) {
    const fits = !status || entry.dataset.status.split(" ").includes(status);
    entry.hidden = !(fits && entry.dataset.name.toLowerCase().includes(text));
  }
  for (const button of buttons) button.setAttribute("aria-pressed", button.dataset.status === status);
  document.getElementById("nothing").hidden = !!document.querySelector("#matrix tr[data-name]:not([hidden])");
}

function fill(result) {
  const source = result.querySelector(":scope > noscript");
  if (source) source.outerHTML = source.textContent;
}

function reveal(hash) {
  const result = document.getElementById(hash.slice(1));
  if (!result?.matches("details")) return;
  fill(result);
  result.hidden = false;
  result.open = true;
  result.scrollIntoView();
}

for (const button of buttons) {
  button.addEventListener("click", () => {
    status = button.dataset.status === status ? "" : button.dataset.status;
    filter();
  });
}
document.addEventListener("toggle", (event) => fill(event.target), true);
search.addEventListener("input", filter);
document.getElementById("matrix").addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);
