// The learning curves, error distributions and parity plots. The data are those of deltaml.findings.
(() => {
  const { INK, add, chart, colour, dots, element, figure, sketch, whole } = plots;
  const { unit, goal, shares, targets, molecules, decimals } = JSON.parse(document.getElementById("plot-data").textContent);
  const DASHES = ["5 3", "none", "1 3", "7 3 1 3"];

  const guide = (layer, d) => add(layer, "path", { d, stroke: INK, "stroke-width": 0.8 });

  // A route's line through pixels, with a mark at some. The first model's marks are hollow.
  function line(layer, route, pixels, marks = []) {
    const stroke = colour(route.colour), group = add(layer, "g", { stroke, "stroke-width": 1.8, class: "route" });
    add(group, "polyline", { points: pixels.join(" "), fill: "none", "stroke-dasharray": DASHES[route.line % DASHES.length] });
    for (const [cx, cy] of marks) add(group, "circle", { cx, cy, r: 3, fill: route.line ? stroke : "#fff" });
  }

  function learning(routes, all) {
    const items = routes.flatMap((route) => route.curve.map((row) => [row[0], row[1], [route, row]]));
    const sizes = [...new Set(all.flatMap((route) => route.curve.map(([size]) => size)))].sort((a, b) => a - b);
    return {
      x: { title: "Labels (training molecules)", log: true, values: sizes, ticks: sizes },
      y: { title: `MAE (${unit})`, log: true, values: [goal, ...items.flatMap(([, mae, [, row]]) => [mae, mae + row[2]])] },
      items,
      paint(layer, X, Y) {
        guide(layer, `M0 ${Y(goal)}H${X(X.ends[1])}`);
        add(layer, "text", { x: X(X.ends[0]) + 4, y: Y(goal) + (Y(goal) < 30 ? 14 : -4), fill: INK }, "goal");
        for (const route of routes) {
          const d = route.curve.map(([size, mae, spread]) => `M${X(size)} ${Y(mae - spread)}V${Y(mae + spread)}`).join("");
          add(layer, "path", { d, stroke: colour(route.colour) });
          const pixels = route.curve.map(([size, mae]) => [X(size), Y(mae)]);
          line(layer, route, pixels, pixels);
        }
      },
      card: ([route, [size, mae, spread, rmse]]) => ({
        title: route.name,
        lines: [`${whole(size)} labels`, `MAE ${figure(mae)}${spread ? ` ± ${figure(spread)}` : ""}`, `RMSE ${figure(rmse)}`],
      }),
    };
  }

  function spread(routes, all) {
    const items = routes.flatMap((route) => route.percentiles.map((error, i) => [error, shares[i], [route, i]]));
    const largest = Math.max(...all.map((route) => route.curve.at(-1)[0]));
    return {
      x: { title: `Absolute error with ${whole(largest)} labels (${unit})`, log: true, values: [goal, ...items.map(([error]) => error)] },
      y: { title: "Molecules within it (%)", values: [0, 100] },
      items,
      paint(layer, X, Y) {
        guide(layer, `M${X(goal)} 0V${Y(Y.ends[0])}`);
        for (const route of routes) line(layer, route, route.percentiles.map((error, i) => [X(error), Y(shares[i])]));
      },
      card: ([route, i]) => ({ title: route.name, lines: [`${shares[i]}% within ${figure(route.percentiles[i])} ${unit}`] }),
    };
  }

  function scatter(route, parity) {
    const items = route.points.map((point) => [point[1], point[2] + (parity ? point[1] : 0), point]);
    const [references, values] = [0, 1].map((i) => items.map((item) => item[i])), both = [...references, ...values];
    return {
      x: { title: `Reference (${unit})`, values: parity ? both : references },
      y: { title: `${parity ? "Predicted" : "Predicted − reference"} (${unit})`, values: parity ? both : [0, ...values] },
      items,
      paint(layer, X, Y) {
        guide(layer, `M${X.ends.map((end) => [X(end), Y(parity ? end : 0)]).join("L")}`);
        layer.setAttribute("stroke-opacity", 0.7);
        dots(layer, items, X, Y, () => colour(route.colour));
      },
      card: ([place, reference, error]) => ({
        title: molecules[place][0],
        lines: [molecules[place][1], `reference ${reference.toFixed(decimals)}`, `predicted ${(reference + error).toFixed(decimals)}`, `error ${figure(error)}`],
        drawing: molecules[place][2],
      }),
    };
  }

  document.querySelectorAll("figure.curves").forEach((holder, index) => {
    const all = targets[index], hidden = new Set(), shown = () => all.filter((route) => !hidden.has(route));
    const charts = [learning, spread].map((kind, i) => chart(holder.querySelectorAll(".plot")[i], () => kind(shown(), all)));
    for (const route of all) {
      const button = holder.querySelector(".legend").appendChild(element("button"));
      line(add(button, "svg", { width: 32, height: 10 }), route, [[0, 5], [32, 5]], [[16, 5]]);
      button.append(route.name);
      button.setAttribute("aria-pressed", true);
      button.onclick = () => {
        if (!hidden.delete(route)) hidden.add(route);
        button.setAttribute("aria-pressed", !hidden.has(route));
        charts.forEach((draw) => draw());
      };
    }
  });

  document.querySelectorAll("figure.predictions").forEach((holder, index) => {
    const choice = holder.querySelector("select"), route = () => targets[index][choice.selectedIndex];
    const charts = [true, false].map((parity, i) => chart(holder.querySelectorAll(".plot")[i], () => scatter(route(), parity)));
    const caption = () => {
      const { points, count } = route(), some = `${whole(points.length)} of ${whole(count)} molecules: the worst, and a random choice of the others.`;
      holder.querySelector("figcaption span").textContent = points.length < count ? some : `All ${whole(count)} test molecules.`;
    };
    choice.onchange = () => [caption, ...charts].forEach((draw) => draw());
    caption();
  });

  for (const svg of document.querySelectorAll("[data-drawing]")) sketch(svg, JSON.parse(svg.dataset.drawing));
})();
