// Keeps a page live by fetching it again and swapping the [data-live] regions that have changed.
import { drawCharts } from "./charts.js";
import { filledFields, post, submitting } from "./requests.js";

const main = document.querySelector("main");
const served = new Map([...main.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));
const chosen = new Map(); // Whether the reader left each <details> open.
const FOCUSABLE = "a, button, input, summary";
const WHEN = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
let timer;

function dress() {
  for (const time of main.querySelectorAll("time")) time.textContent = WHEN.format(new Date(time.dateTime));
  drawCharts();
}

function swap(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  served.set(region.id, fresh.innerHTML);
  for (const details of fresh.querySelectorAll("details")) details.open = chosen.get(details.id) ?? details.open;
  for (const chart of fresh.querySelectorAll(".chart")) {
    const drawn = document.getElementById(chart.id);
    if (!drawn) continue;
    drawn.dataset.chart = chart.dataset.chart;
    chart.replaceWith(drawn);
  }
  const scrolled = [...region.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  region.replaceChildren(...fresh.childNodes);
  region.querySelectorAll(".scroll").forEach((box, index) => box.scrollTo(scrolled[index] ?? 0, 0));
  if (focused) {
    const twin = (other) => other.href === focused.href && other.textContent === focused.textContent;
    [...region.querySelectorAll(FOCUSABLE)].find(twin)?.focus({ preventScroll: true });
  }
}

async function refresh() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } }).catch(() => null);
  if (response?.status === 401) return location.reload();
  const html = response?.ok && (await response.text().catch(() => null));
  document.getElementById("offline").hidden = Boolean(html);
  if (html) {
    const page = new DOMParser().parseFromString(html, "text/html");
    main.dataset.refresh = page.querySelector("main").dataset.refresh;
    for (const fresh of page.querySelectorAll("[data-live]")) {
      const region = document.getElementById(fresh.id);
      // A swap would drop the text that the reader is selecting.
      const selecting = !getSelection().isCollapsed && getSelection().containsNode(region, true);
      if (served.get(fresh.id) !== fresh.innerHTML && !selecting) swap(region, fresh);
    }
    dress();
  }
  schedule();
}

function schedule() {
  clearTimeout(timer);
  if (Number(main.dataset.refresh) && !document.hidden) timer = setTimeout(refresh, main.dataset.refresh * 1000);
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && Number(main.dataset.refresh)) refresh();
});

main.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details?.id) chosen.set(details.id, !details.open);
});

main.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  submitting(form, () => post(form.dataset.post, filledFields(form)).then(refresh));
});

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`)?.click();
});

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", drawCharts);
document.getElementById("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : prefersDark.matches;
  dataset.theme = localStorage.theme = isDark ? "light" : "dark";
  drawCharts();
});

dress();
schedule();
