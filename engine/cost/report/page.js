// Draws the sections that page.py embeds as JSON. Text reaches the page only as text nodes.

const PAGE_ROWS = 12;
const MAX_UNPAGED_ROWS = 20;
const AXIS = { gridcolor: "#e9edf1", zeroline: false, automargin: true, title: { standoff: 8 } };
const THEME = {
  layout: {
    height: 400,
    margin: { l: 60, r: 20, t: 50, b: 50 },
    font: { family: "system-ui, sans-serif", color: "#1f2429" },
    hovermode: "closest",
    xaxis: AXIS,
    yaxis: AXIS,
  },
};
const PLOT_CONFIG = {
  displaylogo: false,
  responsive: true,
  modeBarButtons: [["toImage", "pan2d", "resetScale2d"]],
};

function element(tag, properties = {}, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const button = (text, onclick) => element("button", { type: "button", onclick }, [text]);
const count = (number) => number.toLocaleString("en-US");

function filterBox(oninput) {
  const placeholder = "Filter, as in name=value";
  return element("input", { type: "search", placeholder, ariaLabel: placeholder, oninput });
}

// Returns whether each word of the query is in one of the "name=value" texts. A word that has a
// value must be the first word of one, so that m=16 finds neither m=160 nor tile_m=16.
function matches(query, texts) {
  const lowered = texts.map((text) => text.toLowerCase());
  const isIn = (word, text) =>
    /=./.test(word) ? `${text} `.startsWith(`${word} `) : text.includes(word);
  const words = `${query.toLowerCase()} `.split(/,?\s+/);
  return words.every((word) => lowered.some((text) => isIn(word, text)));
}

// Orders two cells of a column. A dash, which stands for no value, is last in either direction.
function compareCells(a, b, style, direction) {
  if (a === "-" || b === "-") return (a === "-") - (b === "-");
  if (style === "text") return direction * a.localeCompare(b, "en", { numeric: true });
  const number = (text) => parseFloat(text.replaceAll(",", "")) || 0; // "<0.1%" counts as 0.
  return direction * (number(a) - number(b));
}

class TableView {
  constructor(table) {
    this.table = table;
    this.order = table.rows.map((_, index) => index);
    this.isPaged = table.rows.length > MAX_UNPAGED_ROWS;
    this.pageRows = this.isPaged ? PAGE_ROWS : MAX_UNPAGED_ROWS;

    this.headers = table.headings.map(({ text, style }, column) =>
      element("th", { className: style }, [button(text, () => this.sort(column))]),
    );
    this.body = element("tbody");
    this.filter = filterBox(() => this.show(0));
    this.previous = button("Previous", () => this.show(this.start - this.pageRows));
    this.next = button("Next", () => this.show(this.start + this.pageRows));
    this.position = element("span");
    this.show(0);
  }

  nodes() {
    const head = element("thead", {}, [element("tr", {}, this.headers)]);
    const table = element("table", {}, [head, this.body]);
    const scroller = element("div", { className: "scroller" }, [table]);
    const controls = [this.filter, this.previous, this.next, this.position];
    if (!this.isPaged) return [scroller];
    return [element("div", { className: "controls" }, controls), scroller];
  }

  sort(column) {
    const { rows, headings } = this.table;
    const direction = this.headers[column].ariaSort === "ascending" ? -1 : 1;
    for (const header of this.headers) header.ariaSort = null;
    this.headers[column].ariaSort = direction > 0 ? "ascending" : "descending";
    const { style } = headings[column];
    this.order.sort((a, b) => compareCells(rows[a][column], rows[b][column], style, direction));
    this.show(0);
  }

  show(start) {
    const { rows, headings } = this.table;
    const texts = (index) => rows[index].map((text, column) => `${headings[column].text}=${text}`);
    const query = this.filter.value;
    const found = query ? this.order.filter((index) => matches(query, texts(index))) : this.order;
    const end = Math.min(start + this.pageRows, found.length);
    this.start = start;
    this.body.replaceChildren(...found.slice(start, end).map((index) => this.row(index)));
    this.previous.disabled = start === 0;
    this.next.disabled = end === found.length;
    this.position.textContent = found.length
      ? `Rows ${count(start + 1)} to ${count(end)} of ${count(found.length)}`
      : "No row matches.";
  }

  row(index) {
    const { rows, headings, links } = this.table;
    const cells = rows[index].map((text, column) =>
      element("td", { className: headings[column].style }, [text]),
    );
    if (!Number.isInteger(links[index])) return element("tr", {}, cells);
    const onclick = () => selector.jumpTo(links[index]);
    const onkeydown = (event) => event.key === "Enter" && onclick();
    return element("tr", { className: "link", tabIndex: 0, onclick, onkeydown }, cells);
  }
}

// Plotly measures the element that it draws in, so the section is attached before its plots.
async function drawSection(parent, { title, paragraphs, figures, table }) {
  const plots = figures.map(() => element("div", { className: "plot" }));
  const body = [
    element("div", { className: "plots" }, plots),
    element("div", { className: "table" }, table?.rows.length ? new TableView(table).nodes() : []),
  ];
  const children = [
    element("h2", {}, [title]),
    ...paragraphs.map((text) => element("p", {}, [text])),
    element("div", { className: "body" }, body),
  ];
  parent.append(element("section", {}, children));
  const draw = ({ data, layout }, index) =>
    Plotly.newPlot(plots[index], data, { template: THEME, ...layout }, PLOT_CONFIG);
  await Promise.all(figures.map(draw));
}

async function readPanel(packs, index) {
  for (const pack of packs) {
    if (index < pack.count) {
      const bytes = Uint8Array.from(atob(pack.gzip), (character) => character.charCodeAt(0));
      const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
      return (await new Response(stream).json())[index];
    }
    index -= pack.count;
  }
}

class SelectorView {
  constructor(parent, { title, labels, packs }) {
    this.labels = labels;
    this.packs = packs;
    this.drawing = Promise.resolve();

    this.menu = element("select", { id: "menu", onchange: () => this.open(+this.menu.value) });
    this.filter = filterBox(() => this.applyFilter());
    this.previous = button("Previous", () => this.step(-1));
    this.next = button("Next", () => this.step(1));
    this.position = element("span");
    this.panel = element("div", { className: "panel" });
    const label = element("label", { htmlFor: "menu" }, [title]);
    const controls = [label, this.menu, this.filter, this.previous, this.next, this.position];
    const bar = element("div", { className: "controls" }, controls);
    const children = labels.length > 1 ? [bar, this.panel] : [this.panel];
    this.node = parent.appendChild(element("div", { className: "selector" }, children));

    this.fillMenu();
    const number = Number(location.hash.slice(1));
    this.open(labels[number - 1] === undefined ? 0 : number - 1);
  }

  fillMenu() {
    const indices = [...this.labels.keys()];
    const isFound = (index) => matches(this.filter.value, this.labels[index].split(", "));
    this.found = indices.filter(isFound);
    this.menu.replaceChildren(...this.found.map((index) => new Option(this.labels[index], index)));
  }

  // If nothing matches, the panel is hidden, since the empty menu cannot say whose it is.
  applyFilter() {
    this.fillMenu();
    this.open(this.found.includes(this.index) ? this.index : this.found[0]);
  }

  step(distance) {
    this.open(this.found[this.found.indexOf(this.index) + distance]);
  }

  jumpTo(index) {
    this.filter.value = "";
    this.fillMenu();
    this.open(index);
    this.node.scrollIntoView();
  }

  open(index) {
    const place = this.found.indexOf(index);
    this.previous.disabled = place <= 0;
    this.next.disabled = place === this.found.length - 1;
    this.position.textContent = `${count(place + 1)} of ${count(this.found.length)}`;
    this.panel.hidden = place < 0;
    if (place < 0) return;

    this.menu.value = index;
    if (index === this.index) return;
    if (this.index !== undefined) history.replaceState(null, "", `#${index + 1}`);
    this.index = index;
    this.panel.ariaBusy = "true";
    this.drawing = this.drawing.then(() => this.draw(index)).catch((error) => this.fail(error));
  }

  // Panels are drawn one at a time, and one that the reader has already left is skipped.
  async draw(index) {
    if (index !== this.index) return;
    const sections = await readPanel(this.packs, index);
    // Keeping the height stops the page from scrolling while the panel is empty.
    this.panel.style.minHeight = `${this.panel.offsetHeight}px`;
    this.panel.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    this.panel.replaceChildren();
    await Promise.all(sections.map((section) => drawSection(this.panel, section)));
    this.panel.style.minHeight = "";
    if (index === this.index) this.panel.ariaBusy = "false";
  }

  fail(error) {
    this.panel.replaceChildren(element("p", {}, [`This part could not be drawn: ${error}`]));
    console.error(error);
  }
}

const main = document.querySelector("main");
let selector;
for (const part of JSON.parse(document.getElementById("content").textContent)) {
  if (part.packs) selector = new SelectorView(main, part);
  else drawSection(main, part);
}
