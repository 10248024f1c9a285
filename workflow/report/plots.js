// The report's plots, as SVG. The user's text reaches the page only as text nodes.
const plots = (() => {
  const COLOURS = ["#5b6770", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#999933", "#882255"];
  const ELEMENTS = { N: "#2050d0", O: "#d02020", F: "#208030", Cl: "#208030", S: "#a08000" };
  const INK = "#1d2327", GRID = "#e8ebef", REACH = 18;

  const colour = (index) => COLOURS[index] || `hsl(${index * 137.5} 60% 45%)`;
  const range = (values) => values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);
  const figure = (value) => (Math.abs(value) >= 1 ? value.toFixed(2) : value.toPrecision(3));
  const whole = (value) => value.toLocaleString("en");
  const element = (tag, ...children) => {
    const node = document.createElement(tag);
    node.append(...children);
    return node;
  };

  function add(parent, tag, attributes, text = "") {
    const node = document.createElementNS(document.querySelector("svg").namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return parent.appendChild(node);
  }

  // A drawing of deltaml.explore.view. In a skeleton, a hydrogen joins the label of its atom, as in OH.
  function sketch(svg, [symbols, flat, ends]) {
    const atoms = symbols.split(" ").map((symbol, i) => ({ symbol, x: flat[2 * i], y: flat[2 * i + 1], bonded: [] }));
    ends.forEach((end, i) => atoms[end].bonded.push(atoms[ends[i ^ 1]]));
    const skeleton = atoms.filter(({ symbol }) => symbol !== "H").length > 2;
    const joins = ({ symbol, bonded }) => skeleton && symbol === "H" && bonded.length === 1 && bonded[0].symbol !== "H";
    const drawn = atoms.filter((atom) => !joins(atom)), [across, up] = ["x", "y"].map((axis) => range(drawn.map((atom) => atom[axis])));
    const width = Math.max(70, across[1] - across[0] + 24), height = Math.max(50, up[1] - up[0] + 12);
    svg.setAttribute("viewBox", [(across[0] + across[1] - width) / 2, (up[0] + up[1] - height) / 2, width, height].join(" "));
    const d = drawn.flatMap((a) => a.bonded.filter((b) => !joins(b)).map((b) => `M${a.x} ${a.y}L${b.x} ${b.y}`)).join("");
    add(svg, "path", { d, stroke: INK, "stroke-width": 0.8, "stroke-linecap": "round", fill: "none" });
    for (const { symbol, x, y, bonded } of drawn) {
      if (symbol === "C" && bonded.length) continue;
      const count = bonded.filter(joins).length, hydrogens = count ? `H${count > 1 ? "₀₁₂₃₄₅₆₇₈₉"[count] : ""}` : "";
      const before = count && bonded.reduce((sum, other) => sum + (joins(other) ? 0 : other.x - x), 0) > 0;
      const anchor = count ? { x: x + (before ? 2.7 : -2.7), "text-anchor": before ? "end" : "start" } : { x, "text-anchor": "middle" };
      add(svg, "circle", { cx: x, cy: y, r: 3.8, fill: "#fff" });
      add(svg, "text", { ...anchor, y: y + 2.5, fill: ELEMENTS[symbol] || INK, "font-size": 7 }, before ? hydrogens + symbol : symbol + hydrogens);
    }
  }

  // Round values between the ends, at most `room` of them.
  function ticks(low, high, log, room) {
    if (log) {
      const first = Math.floor(Math.log10(low)), decades = Math.ceil(Math.log10(high)) - first + 1;
      for (const [steps, every] of [[[1, 2, 5], 1], [[1, 3], 1], [[1], 1], [[1], Math.ceil(decades / room)]]) {
        const all = Array.from({ length: decades }, (_, i) => steps.map((step) => step * 10 ** (first + i * every))).flat();
        const inside = all.filter((value) => value >= low && value <= high);
        if (inside.length > 1 && inside.length <= room) return inside;
      }
    }
    const rough = (high - low) / room, power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), first = Math.ceil(low / step);
    return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
  }

  // An axis {values, log} laid between two pixels, with a margin unless `ends` are given.
  function scale({ values, log }, from, to, ends) {
    const [forth, back] = log ? [Math.log, Math.exp] : [(v) => v, (v) => v];
    let [low, high] = range((ends || values).filter((value) => !log || value > 0).map(forth));
    if (low > high) low = high = 0;
    const margin = high - low < 1e-9 ? 0.5 : ends ? 0 : 0.05 * (high - low);
    [low, high] = [low - margin, high + margin];
    const at = (value) => +(from + ((to - from) * ((log && value <= 0 ? low : forth(value)) - low)) / (high - low)).toFixed(1);
    return Object.assign(at, { ends: [low, high].map(back), value: (pixel) => back(low + ((high - low) * (pixel - from)) / (to - from)) });
  }

  // Keep a plot drawn in `frame`, and give the function that draws it afresh. `describe()` gives its axes `x` and `y`
  // (bare without a `title`; x may offer `ticks`), its `items` as [x, y, datum], `paint(layer, X, Y)`,
  // and `card(datum)`: {title, lines, drawing}.
  function chart(frame, describe, shape = 0.8) {
    const [svg, card] = frame.children;
    let zoom = [], pressed = null, plot, X, Y, spots, ring, box;

    function draw() {
      const width = frame.clientWidth, height = Math.round(Math.max(280, shape * width));
      if (!width) return;
      plot = describe();
      const label = (value) => (+value.toPrecision(12)).toLocaleString("en", { maximumSignificantDigits: 12 }).replace("-", "−");
      const longest = (values) => 7.5 * Math.max(0, ...values.map((value) => label(value).length));
      const titled = Boolean(plot.x.title), top = titled ? 8 : 1, right = width - top, bottom = height - (titled ? 42 : 1);
      Y = scale(plot.y, bottom, top, zoom[1]);
      const rows = titled ? ticks(...Y.ends, plot.y.log, 9) : [], left = titled ? 28 + longest(rows) : 1;
      X = scale(plot.x, left, right, zoom[0]);
      const room = Math.max(2, (right - left) / (12 + longest(ticks(...X.ends, plot.x.log, 6))));
      svg.replaceChildren();
      svg.removeAttribute("height");
      svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
      const write = (text, x, y, more) => add(svg, "text", { x, y, fill: INK, "text-anchor": "middle", ...more }, text);
      for (const value of rows) {
        add(svg, "path", { d: `M${left} ${Y(value)}H${right}`, stroke: GRID });
        write(label(value), left - 6, Y(value) + 4, { "text-anchor": "end" });
      }
      if (titled) {
        const own = plot.x.ticks, apart = own?.every((value, i) => !i || X(value) - X(own[i - 1]) > longest([value]) + 4);
        for (const value of apart && !zoom[0] ? own : ticks(...X.ends, plot.x.log, Math.min(8, room))) {
          add(svg, "path", { d: `M${X(value)} ${top}V${bottom}`, stroke: GRID });
          if (X(value) + longest([value]) / 2 < width) write(label(value), X(value), bottom + 16);
        }
        write(plot.x.title, (left + right) / 2, height - 6);
        write(plot.y.title, -(top + bottom) / 2, 12, { transform: "rotate(-90)" });
      }
      const inner = { x: left, y: top, width: right - left, height: bottom - top };
      add(svg, "rect", { ...inner, fill: "none", stroke: "#aab2ba" });
      plot.paint(add(svg, "svg", { ...inner, viewBox: Object.values(inner).join(" "), class: "data" }), X, Y);
      spots = plot.items.map(([x, y, datum]) => [X(x), Y(y), datum]).filter(([x, y]) => x >= left && x <= right && y >= top && y <= bottom);
      ring = add(svg, "circle", { fill: "none", stroke: INK, "stroke-width": 1.5, class: "screen" });
      box = add(svg, "path", { fill: "#0072b222", stroke: "#0072b2" });
      card.hidden = true;
    }

    function place({ clientX, clientY }) {
      const corner = svg.getBoundingClientRect();
      return [clientX - corner.left, clientY - corner.top];
    }

    function point(event) {
      const [x, y] = place(event);
      if (pressed) box.setAttribute("d", `M${pressed}H${x}V${y}H${pressed[0]}Z`);
      let nearest = null, gap = REACH;
      for (const spot of pressed ? [] : spots) {
        const apart = Math.hypot(spot[0] - x, spot[1] - y);
        if (apart < gap) [nearest, gap] = [spot, apart];
      }
      show(nearest);
    }

    function show(spot) {
      card.hidden = !spot;
      ring.setAttribute("r", spot ? 6 : 0);
      if (!spot) return;
      const [x, y, datum] = spot, { title, lines, drawing } = plot.card(datum);
      ring.setAttribute("transform", `translate(${x} ${y})`);
      card.replaceChildren(element("b", title), lines.join("\n"));
      if (drawing) sketch(add(card, "svg", { class: "sketch" }), drawing);
      card.style.left = `${Math.max(0, Math.min(x + 12, frame.clientWidth - card.offsetWidth))}px`;
      card.style.top = `${y > frame.clientHeight / 2 ? y - 12 - card.offsetHeight : y + 12}px`;
    }

    function release(event) {
      const [from, to] = [pressed, place(event)];
      pressed = null;
      box.removeAttribute("d");
      if (!from || [0, 1].some((i) => Math.abs(to[i] - from[i]) < 8)) return;
      zoom = [X, Y].map((axis, i) => [from[i], to[i]].map(axis.value));
      draw();
    }

    function afresh(keepZoom) {
      if (!keepZoom) zoom = [];
      draw();
    }

    svg.onpointermove = point;
    svg.onpointerdown = (event) => {
      point(event);
      if (event.pointerType === "touch" || event.button) return; // a finger scrolls the page
      pressed = place(event);
      svg.setPointerCapture(event.pointerId);
    };
    svg.onpointerup = release;
    svg.onpointerleave = (event) => event.pointerType === "touch" || show(null);
    svg.ondblclick = () => afresh();
    addEventListener("resize", draw);
    addEventListener("DOMContentLoaded", draw);
    matchMedia("print").addEventListener("change", draw);
    return afresh;
  }

  // Dots as a few paths, the first items on top. Going by batches keeps one colour from covering the others.
  function dots(layer, items, X, Y, paint) {
    const size = items.length > 4000 ? 3.4 : items.length > 300 ? 4.5 : 7;
    for (let end = items.length; end > 0; end -= 500) {
      const paths = new Map();
      for (const [x, y, datum] of items.slice(Math.max(0, end - 500), end).reverse()) {
        const stroke = paint(datum);
        paths.set(stroke, `${paths.get(stroke) || ""}M${X(x)} ${Y(y)}h.01`);
      }
      for (const [stroke, d] of paths) add(layer, "path", { d, stroke, "stroke-width": size, "stroke-linecap": "round", class: "dots" });
    }
  }

  return { INK, add, chart, colour, dots, element, figure, sketch, whole };
})();
