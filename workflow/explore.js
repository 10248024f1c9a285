// The report's map. The data are those of deltaml.explore.view, and reach the page only as text nodes.
(() => {
  const part = (name) => document.getElementById("map" + name);
  const { maps, colours, molecules } = JSON.parse(part("-data").textContent);
  const [canvas, card, method, colour, legend] = ["", "-card", "-method", "-colour", "-legend"].map(part);
  const CATEGORIES = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933", "#882255", "#222"];
  const RAMPS = {
    number: [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [230, 210, 30]],
    signed: [[33, 72, 172], [103, 169, 207], [205, 205, 205], [239, 138, 98], [178, 24, 43]],
  };
  const ELEMENTS = { N: "#2050d0", O: "#d02020", F: "#208030", Cl: "#208030", S: "#a08000" };
  const BLANK = "#e8e8e8", MARGIN = 12;
  let dots = [], zoom = null, frame = null, pressed = null;

  const valueOf = (molecule) => molecule[4][colour.selectedIndex];
  const range = (values) => values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);

  // A function from value to paint, and the entries of its legend. A ramp spans all but the outer percentiles.
  function palette() {
    const kind = colours[colour.selectedIndex][1];
    const values = molecules.map(valueOf).filter((value) => value !== null);
    if (kind === "category") {
      const names = [...new Set(values)].sort(new Intl.Collator("en", { numeric: true }).compare);
      const paints = new Map(names.map((name, i) => [name, CATEGORIES[i] || `hsl(${i * 137.5} 60% 55%)`]));
      return [(value) => paints.get(value), names.slice(0, 30)];
    }
    values.sort((a, b) => a - b);
    const tail = Math.floor(values.length / 100);
    let low = values[tail], high = values[values.length - 1 - tail];
    if (kind === "signed") low = -(high = Math.max(-low, high));
    const paint = (value) => {
      const place = 4 * Math.min(1, Math.max(0, (value - low) / (high - low || 1))), stop = Math.min(3, Math.floor(place));
      const [from, to] = RAMPS[kind].slice(stop);
      return `rgb(${from.map((channel, i) => channel + (place - stop) * (to[i] - channel))})`;
    };
    return [paint, values.length ? [0, 1, 2, 3, 4].map((i) => +(low + (i * (high - low)) / 4).toPrecision(4)) : []];
  }

  function draw() {
    const width = canvas.clientWidth, height = canvas.clientHeight, axis = 2 * method.selectedIndex;
    const placed = molecules.filter((molecule) => molecule[3][axis] !== null);
    const spans = zoom || [0, 1].map((i) => range(placed.map((molecule) => molecule[3][axis + i])));
    frame = spans.map(([low, high]) => (high > low ? [low, high] : [low - 1, low + 1]));
    const share = (molecule, i) => (molecule[3][axis + i] - frame[i][0]) / (frame[i][1] - frame[i][0]);
    dots = placed.map((m) => [MARGIN + share(m, 0) * (width - 2 * MARGIN), MARGIN + (1 - share(m, 1)) * (height - 2 * MARGIN), m]);
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d"), [paint, entries] = palette(), radius = dots.length > 4000 ? 1.7 : 3;
    pen.scale(devicePixelRatio, devicePixelRatio);
    for (const [x, y, molecule] of [...dots].reverse()) {
      pen.fillStyle = valueOf(molecule) === null ? BLANK : paint(valueOf(molecule));
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.fill();
    }
    legend.replaceChildren(...entries.map((value) => {
      const entry = document.createElement("span"), swatch = document.createElement("b");
      swatch.style.background = paint(value);
      entry.append(swatch, String(value), " ");
      return entry;
    }));
  }

  function sketch([symbols, flat, ends]) {
    const sheet = card.firstElementChild, pen = sheet.getContext("2d"), atoms = symbols.split(" ");
    const reach = (i) => Math.max(1, ...flat.filter((_, place) => place % 2 === i).map(Math.abs));
    const scale = Math.min(4.5, (sheet.width / 2 - 20) / reach(0), (sheet.height / 2 - 20) / reach(1));
    const at = (atom) => [sheet.width / 2 + scale * flat[2 * atom], sheet.height / 2 + scale * flat[2 * atom + 1]];
    pen.clearRect(0, 0, sheet.width, sheet.height);
    Object.assign(pen, { lineWidth: 3, lineCap: "round", strokeStyle: "#333", font: "24px sans-serif", textAlign: "center", textBaseline: "middle" });
    pen.beginPath();
    ends.forEach((atom, i) => (i % 2 ? pen.lineTo(...at(atom)) : pen.moveTo(...at(atom))));
    pen.stroke();
    atoms.forEach((symbol, atom) => {
      if (symbol === "C" && ends.includes(atom)) return;
      const [x, y] = at(atom);
      pen.fillStyle = "#fff";
      pen.fillRect(x - 11, y - 12, 22, 24);
      pen.fillStyle = ELEMENTS[symbol] || "#333";
      pen.fillText(symbol, x, y);
    });
  }

  function point({ offsetX, offsetY }) {
    let nearest = null, gap = 15;
    for (const [x, y, molecule] of dots) {
      const apart = Math.hypot(x - offsetX, y - offsetY);
      if (apart < gap) [nearest, gap] = [molecule, apart];
    }
    card.hidden = !nearest;
    if (!nearest) return;
    card.style.left = offsetX > canvas.clientWidth / 2 ? "8px" : `${canvas.clientWidth - 200}px`;
    card.lastElementChild.textContent = `${nearest[0]}\n${nearest[1]}\n${colour.value}: ${valueOf(nearest) ?? "none"}`;
    sketch(nearest[2]);
  }

  function release({ offsetX, offsetY }) {
    if (pressed && Math.abs(offsetX - pressed[0]) > 8 && Math.abs(offsetY - pressed[1]) > 8) {
      const across = (x) => (x - MARGIN) / (canvas.clientWidth - 2 * MARGIN), up = (y) => 1 - (y - MARGIN) / (canvas.clientHeight - 2 * MARGIN);
      const shares = [[pressed[0], offsetX].map(across), [pressed[1], offsetY].map(up)];
      zoom = frame.map(([low, high], i) => range(shares[i].map((share) => low + share * (high - low))));
      draw();
    }
    pressed = null;
  }

  method.append(...maps.map((name) => new Option(name)));
  colour.append(...colours.map(([name]) => new Option(name)));
  method.onchange = canvas.ondblclick = () => draw((zoom = null));
  colour.onchange = draw;
  canvas.onpointermove = point;
  canvas.onpointerdown = (event) => point(event, (pressed = [event.offsetX, event.offsetY]));
  canvas.onpointerup = release;
  canvas.onmouseleave = () => (card.hidden = true);
  addEventListener("resize", draw);
  draw();
})();
