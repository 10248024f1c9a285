// The map. The data are those of deltaml.explore.view.
(() => {
  const { add, chart, dots, element } = plots;
  const { maps, colours, molecules } = JSON.parse(document.getElementById("map-data").textContent);
  const [method, colour, frame, legend] = document.querySelectorAll("#map select, #map .plot, #map .legend");
  const RAMPS = {
    number: [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [230, 210, 30]],
    signed: [[33, 72, 172], [103, 169, 207], [205, 205, 205], [239, 138, 98], [178, 24, 43]],
  };
  const BLANK = "#e8e8e8";

  const valueOf = (molecule) => molecule[4][colour.selectedIndex];

  // A function from value to paint, and the entries of its legend. A ramp spans all but the outer percentiles.
  function palette() {
    const kind = colours[colour.selectedIndex][1];
    const values = molecules.map(valueOf).filter((value) => value !== null);
    if (kind === "category") {
      const names = [...new Set(values)].sort(new Intl.Collator("en", { numeric: true }).compare);
      const paints = new Map(names.map((name, i) => [name, plots.colour(i + 1)]));
      return [(value) => paints.get(value), names.slice(0, 30)];
    }
    values.sort((a, b) => a - b);
    const tail = Math.floor(values.length / 100);
    let low = values[tail], high = values[values.length - 1 - tail];
    if (kind === "signed") low = -(high = Math.max(-low, high));
    const paint = (value) => {
      const place = Math.round(32 * Math.min(1, Math.max(0, (value - low) / (high - low || 1)))) / 8, stop = Math.min(3, Math.floor(place));
      const [from, to] = RAMPS[kind].slice(stop);
      return `rgb(${from.map((channel, i) => Math.round(channel + (place - stop) * (to[i] - channel)))})`;
    };
    return [paint, values.length ? [0, 1, 2, 3, 4].map((i) => +(low + (i * (high - low)) / 4).toPrecision(4)) : []];
  }

  function describe() {
    const axis = 2 * method.selectedIndex, [paint, entries] = palette();
    const items = molecules.filter((m) => m[3][axis] !== null).map((m) => [m[3][axis], m[3][axis + 1], m]);
    legend.replaceChildren(...entries.map((value) => {
      const entry = element("span");
      add(add(entry, "svg", { width: 12, height: 12 }), "circle", { cx: 6, cy: 6, r: 6, fill: paint(value) });
      entry.append(String(value));
      return entry;
    }));
    return {
      x: { values: items.map(([x]) => x) },
      y: { values: items.map(([, y]) => y) },
      items,
      paint: (layer, X, Y) => dots(layer, items, X, Y, (m) => (valueOf(m) === null ? BLANK : paint(valueOf(m)))),
      card: (m) => ({ title: m[0], lines: [m[1], `${colours[colour.selectedIndex][0]}: ${valueOf(m) ?? "none"}`], drawing: m[2] }),
    };
  }

  method.append(...maps.map((name) => new Option(name)));
  colour.append(...colours.map(([name]) => new Option(name)));
  const draw = chart(frame, describe, 0.6);
  method.onchange = () => draw();
  colour.onchange = () => draw(true);
})();
