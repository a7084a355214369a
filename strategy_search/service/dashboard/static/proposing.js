// Tries strategies on train items, and hands in a round's candidates.
import { counted, dollars, fill, pictureFrom, submitting } from "./forms.js";
import { post } from "./requests.js";

const form = document.getElementById("candidates");
const { run, round } = form.dataset;
const { strategies: editor, items } = form.elements;
const draft = `candidates of ${run}, round ${round}`;

function written() {
  try {
    return [JSON.parse(editor.value)].flat();
  } catch (problem) {
    throw new Error(`That is not valid JSON: ${problem.message}`);
  }
}

function shown(item, pictures) {
  const row = fill(document.getElementById("tried-item").content.cloneNode(true), {
    ...item,
    gold: `Right answer: ${item.gold}`,
    answer: item.score === null ? "" : `Answer: ${item.answer ?? "none could be read"} (score ${Number(item.score.toPrecision(3))})`,
  });
  row.querySelector(".pictures").append(...item.images.map((path) => pictureFrom(pictures[path], "What the opening showed")));
  return row;
}

async function tryAll(say, no_model) {
  const strategies = written();
  const list = form.querySelector(".tryouts");
  list.replaceChildren();
  for (const strategy of strategies) {
    say(`Trying ${strategy?.name}…`);
    const tryout = await post(`/api/runs/${run}/try`, { strategy, no_model, items: items.value });
    const section = fill(document.getElementById("tryout").content.cloneNode(true), {
      name: strategy.name,
      summary: `${counted(tryout.items.length, "train item")}, for ${dollars(tryout.spent_usd)}`,
    });
    section.querySelector("ol").append(...tryout.items.map((item) => shown(item, tryout.pictures)));
    list.append(section);
  }
}

async function resume(say, body) {
  say("Checking…");
  await post(`/api/runs/${run}/resume`, body);
  sessionStorage.removeItem(draft);
  location.assign(`/runs/${run}`);
}

const ACTIONS = {
  open: (say) => tryAll(say, true),
  try: (say) => tryAll(say, false),
  submit: (say) => resume(say, { strategies: written() }),
  finish: (say) => confirm("End the search for good, and test its best candidate so far?") && resume(say, { finish: true }),
};

form.addEventListener("click", ({ target }) => {
  if (target.dataset.action && form.reportValidity()) submitting(form, ACTIONS[target.dataset.action]);
});
form.addEventListener("submit", (event) => event.preventDefault());
editor.addEventListener("input", () => sessionStorage.setItem(draft, editor.value));
editor.value = sessionStorage.getItem(draft) ?? editor.value;
