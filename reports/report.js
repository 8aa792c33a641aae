// Conveniences only: the pages read fully without this.
"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

const ago = new Intl.RelativeTimeFormat("en");

// A green page from a month ago must not pass for this week's.
for (const time of all("time[data-age]")) {
  const minutes = (Date.now() - Date.parse(time.dateTime)) / 60000;
  if (!(minutes >= 0)) continue;
  const [size, unit] = minutes < 90 ? [1, "minute"] : minutes < 2160 ? [60, "hour"] : [1440, "day"];
  const age = document.createElement("span");
  age.className = minutes > 8 * 1440 && time.dataset.age === "warn" ? "age stale" : "age";
  age.textContent = minutes < 1 ? "just now" : ago.format(-Math.round(minutes / size), unit);
  time.after(" ", age);
}

for (const note of all(".folder")) {
  const [folder, file] = location.pathname.split("/").slice(-2).map(decodeURIComponent);
  note.hidden = file === "report.html" && [note.dataset.build, "latest"].includes(folder);
}

// A report cannot know the build after it, so its link comes by way of the index.
if (location.hash.startsWith("#after-")) {
  const next = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (next) location.replace(next.href);
}

const STATE_WORDS = ["passed", "crashed", "lost", "skipped", "known"];

function matches(row, word) {
  const [state, title] = row.firstElementChild.children;
  if (word === "failed") return "bad" in row.dataset;
  if (STATE_WORDS.includes(word)) return state.textContent.includes(word);
  const own = title.textContent.toLowerCase();
  if (word.includes("=") && own.includes(word.split("=")[0] + "=")) {
    return word.endsWith("=") || own.split(/,? /).includes(word.replace(/,$/, ""));
  }
  return `${row.dataset.words} ${row.textContent}`.toLowerCase().includes(word);
}

for (const filter of all(".filter")) {
  const list = filter.nextElementSibling;
  const rows = [...list.children];
  const [search, order, count] = filter.children;
  const keys = {
    none: () => 0,
    seconds: (row) => Number(row.dataset.seconds ?? 0),
    used: (row) => ("bad" in row.dataset ? 1 + Number(row.dataset.used ?? 1e300) : Math.min(row.dataset.used ?? 0, 1)),
  };
  function narrow() {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const row of rows) row.hidden = !words.every((word) => matches(row, word));
    count.textContent = search.value ? `${rows.filter((row) => !row.hidden).length} of ${rows.length}` : "";
  }
  function sort() {
    const key = keys[order.value];
    for (const row of rows.toSorted((a, b) => key(b) - key(a))) list.append(row);
  }
  filter.hidden = false;
  search.addEventListener("input", narrow);
  order.addEventListener("change", sort);
  // Kept with the browser's history, so that Back finds the list as it was left.
  filter.addEventListener("input", () => {
    history.replaceState({ ...history.state, [list.id]: [search.value, order.value] }, "");
  });
  if (history.state?.[list.id]) {
    [search.value, order.value] = history.state[list.id];
    filter.parentElement.open = true;
    narrow();
    sort();
  }
}

function reveal(hash) {
  let node = document.getElementById(hash.slice(1));
  for (; node; node = node.parentElement) {
    if (node.tagName === "DETAILS") Object.assign(node, { open: true, hidden: false });
  }
}
reveal(location.hash);

document.addEventListener("click", async ({ target }) => {
  const link = target.closest("a[href^='#']");
  if (link) reveal(link.hash);
  if (!target.matches(".copy")) return;
  const command = target.previousElementSibling;
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

for (const command of all(".command")) {
  const button = Object.assign(document.createElement("button"), { className: "copy", textContent: "Copy" });
  button.setAttribute("aria-label", `Copy: ${command.textContent}`);
  command.append(button);
}
