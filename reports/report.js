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

// The words of the filter that ask for a state or for news, and what each finds.
const TROUBLE = ["fail", "crashed", "timeout", "error", "blocked", "lost", "known"];
const KEYWORDS = new Map(Object.entries({
  failed: TROUBLE, passed: ["pass"], crashed: ["crashed"], "timed out": ["timeout"], lost: ["lost"],
  "not judged": ["error", "blocked"], skipped: ["skip", "skipped"], known: ["known"],
  new: ["new"], "still failing": ["still"], fixed: ["fixed"], flaky: ["flaky"],
}));
const GRAVITY = { crashed: 4, timeout: 4, fail: 3, error: 2, blocked: 2, lost: 2, known: 1 };
const marksOf = (one) => one.dataset.is.split(" ");
const nameOf = (check) => (check.dataset.check ?? check.textContent).toLowerCase();

function hasText(row, word) {
  const own = row.querySelector("b").textContent.toLowerCase();
  if (word.includes("=") && own.includes(word.split("=")[0] + "=")) {
    return word.endsWith("=") || own.split(/,? /).includes(word.replace(/,$/, ""));
  }
  return `${row.dataset.id} ${row.textContent} ${all("[data-is]", row).map(nameOf)}`.toLowerCase().includes(word);
}

// Beside the name of a check, a keyword speaks of that check. Else it speaks of the case.
function matcher(query, list) {
  const words = query.toLowerCase().match(/(?:timed out|not judged|still failing)(?!\S)|\S+/g) ?? [];
  const [asked, texts] = [true, false].map((is) => words.filter((word) => KEYWORDS.has(word) === is));
  const known = asked.length ? [...new Set(all("div [data-is]:not(details)", list).map(nameOf))] : [];
  const names = texts.filter((word) => known.some((name) => name.includes(word)));
  const isIn = (word, name) => (known.includes(word) ? name === word : name.includes(word));
  const isAsked = (one) => asked.every((word) => marksOf(one).some((mark) => KEYWORDS.get(word).includes(mark)));
  const isNamed = (check) => names.every((word) => isIn(word, nameOf(check)));
  return (row) =>
    texts.every((word) => hasText(row, word)) &&
    (names.length ? all("[data-is]", row).filter(isNamed).some(isAsked) : isAsked(row));
}

for (const filter of all(".filter")) {
  const list = filter.nextElementSibling;
  const rows = [...list.children];
  const [search, order, count] = filter.children;
  const gravity = (row) => GRAVITY[marksOf(row)[0]] ?? 0;
  const used = (row) => Number(row.dataset.used ?? (gravity(row) ? 1e300 : 0));
  const orders = {
    none: () => 0,
    seconds: (a, b) => (b.dataset.seconds ?? 0) - (a.dataset.seconds ?? 0),
    used: (a, b) => gravity(b) - gravity(a) || used(b) - used(a),
  };
  function narrow() {
    const matches = matcher(search.value, list);
    for (const row of rows) row.hidden = !matches(row);
    count.textContent = search.value ? `${rows.filter((row) => !row.hidden).length} of ${rows.length}` : "";
  }
  function sort() {
    for (const row of rows.toSorted(orders[order.value])) list.append(row);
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
