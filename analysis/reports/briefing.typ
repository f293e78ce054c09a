// The layout of a briefing on paper. All of its text comes from `Briefing` in document.py, as JSON.
#let briefing = json(bytes(sys.inputs.briefing))

#let navy = rgb("#14294a")
#let muted = rgb("#566472")
#let border = rgb("#d5dbe3")
#let amber = rgb("#8a4b00")
#let change-colours = (increase: rgb("#1f4e8c"), decrease: rgb("#b2182b"))
#let note-colours = (caution: amber, audited: rgb("#00694d"))
#let margin = 15mm
#let column-gap = 7mm

// Let a long name without spaces wrap, instead of overflowing its column.
#show regex("[^\s\u{200b}]{28,}"): word => word.text.clusters().chunks(12).map(array.join).join("\u{200b}")

#let shorten(string, max-length) = {
  let characters = string.clusters()
  if characters.len() > max-length { characters.slice(0, max-length).join() + "…" } else { string }
}

#let (language, ..region) = briefing.language.split("-")
#set document(title: briefing.title, author: "maskmap", description: briefing.summary)
#set text(
  font: "Libertinus Serif",
  size: 10pt,
  fill: rgb("#1c2733"),
  lang: language,
  region: region.at(0, default: none),
  number-type: "lining",
)
#set par(leading: 0.5em, spacing: 0.6em)
#set page(
  paper: "a4",
  margin: (x: margin, top: 17mm, bottom: 17mm),
  header: if briefing.simulation_notice != "" {
    let notice = text(9pt, fill: rgb("#624600"), weight: "bold", briefing.simulation_notice)
    block(width: 100%, fill: rgb("#fff3d1"), inset: (x: 8pt, y: 4pt), notice)
  },
  footer: context {
    set text(8pt, fill: muted)
    grid(
      columns: (1fr, auto),
      column-gutter: column-gap,
      ("maskmap", shorten(briefing.scope, 120)).filter(part => part != "").join(" · "),
      counter(page).display("1 / 1", both: true),
    )
  },
)
#show heading.where(level: 1): set text(if briefing.title.len() > 110 { 14pt } else { 20pt }, fill: white)
#show heading.where(level: 2): set text(12.5pt, fill: navy)
#show heading: set block(above: 0pt, below: 5pt)

#let draw-swatch(colour) = box(
  pdf.artifact(rect(width: 6.5pt, height: 6.5pt, radius: 1.5pt, fill: rgb(colour), stroke: 0.3pt + luma(0, 25%))),
)

#let draw-title() = block(width: 100%, fill: navy, inset: (x: 14pt, y: 13pt), radius: 3pt, {
  set text(fill: rgb("#c9d6ea"))
  block(below: 9pt, text(8.5pt, tracking: 1.2pt, weight: "bold", upper("maskmap · " + briefing.label)))
  heading(level: 1, briefing.title)
  if briefing.scope != "" { block(above: 9pt, text(10.5pt, briefing.scope)) }
})

#let draw-shares(shares) = {
  let segments = shares.map(share => rect(width: 100%, height: 9pt, fill: rgb(share.colour)))
  block(above: 8pt, below: 8pt, pdf.artifact(grid(columns: shares.map(share => share.value * 1fr), ..segments)))
  set text(9pt, number-width: "tabular")
  let cells = shares.map(share => (
    draw-swatch(share.colour) + h(4pt) + share.label,
    strong(share.text),
    text(fill: muted, share.interval),
  ))
  grid(columns: (1fr, auto, auto), align: (left, right, right), gutter: 5pt, ..cells.flatten())
}

#let draw-metric(metric) = {
  text(9pt, fill: muted, weight: "bold", metric.title)
  if metric.shares != () {
    draw-shares(metric.shares)
  } else {
    block(above: 8pt, below: 9pt, {
      text(24pt, weight: "bold", fill: change-colours.at(metric.change_class, default: navy), metric.value)
      if metric.unit != "" [ #box(text(9pt, fill: muted, metric.unit))]
    })
  }
  for note in metric.notes {
    set text(8.5pt, fill: note-colours.at(note.kind, default: muted))
    block(spacing: 5pt, par(leading: 0.35em, note.text))
  }
}

#let draw-colour-bar(bar) = {
  let class-count = bar.colours.len()
  let segments = bar.colours.map(colour => rect(width: 100%, height: 7pt, fill: rgb(colour)))
  block(below: 3pt, pdf.artifact(grid(columns: (1fr,) * class-count, ..segments)))
  pad(x: 50% / class-count, grid(columns: (1fr,) * (class-count - 1), align: center, ..bar.break_labels))
}

#let draw-legend-item(item) = {
  if item.symbol == "box" {
    draw-swatch(item.colour) + h(3pt)
  } else if item.symbol != "none" {
    let stroke = (paint: rgb(item.colour), thickness: 1.1pt, dash: item.symbol)
    box(baseline: -2.3pt, pdf.artifact(line(length: 13pt, stroke: stroke))) + h(3pt)
  }
  item.label
}

#let draw-figure(content) = {
  block(spacing: 4pt, image(bytes(content.svg), format: "svg", width: 100%, alt: content.description))
  set text(8pt, fill: muted)
  if content.colour_bar != none { draw-colour-bar(content.colour_bar) }
  content.legend.map(item => box(draw-legend-item(item))).join(h(9pt, weak: true) + " ")
}

#let draw-table(columns) = {
  let draw-cell(column, index) = {
    if column.colours == () { return column.texts.at(index) }
    let parts = (draw-swatch(column.colours.at(index)), strong(column.texts.at(index)))
    box((if column.is_numeric { parts.rev() } else { parts }).join(h(4pt)))
  }
  let draw-header(column) = context {
    let label = text(8pt, fill: muted, weight: "bold", column.header)
    box(width: calc.min(calc.max(measure(label).width + 1pt, 15mm), 24mm), label)
  }
  let rows = range(columns.first().texts.len()).map(index => columns.map(column => draw-cell(column, index)))
  set text(9pt, number-width: "tabular")
  set par(leading: 0.35em)
  table(
    columns: (1fr, ..(auto,) * (columns.len() - 1)),
    align: (x, y) => (if columns.at(x).is_numeric { right } else { left }) + (if y == 0 { bottom } else { top }),
    inset: (x, _) => (left: if x == 0 { 0pt } else { 10pt }, right: 0pt, y: 3.3pt),
    stroke: (_, y) => (top: if y > 0 { 0.4pt + border }),
    table.header(..columns.map(draw-header)),
    ..rows.flatten(),
  )
}

#let draw-section(section) = {
  let row-count = if section.columns == () { 0 } else { section.columns.first().texts.len() }
  block(width: 100%, above: 11pt, inset: (top: 8pt), stroke: (top: 0.8pt + navy), breakable: row-count > 5, {
    heading(level: 2, section.title)
    block(below: 5pt, sticky: true, par(leading: 0.4em, text(8.5pt, fill: muted, section.note)))
    if section.figure != none {
      draw-figure(section.figure)
    } else if row-count > 0 {
      draw-table(section.columns)
    } else {
      block(above: 8pt, emph(section.empty_message))
    }
  })
}

#draw-title()
#block(spacing: 13pt, par(leading: 0.55em, text(13pt, briefing.summary)))
#for warning in briefing.warnings {
  let style = (fill: rgb("#fff8e8"), stroke: (left: 2pt + rgb("#d98a00")), inset: (x: 8pt, y: 5pt))
  block(width: 100%, spacing: 7pt, ..style, text(9pt, warning))
}
#if briefing.metrics != () {
  block(spacing: 13pt, grid(
    columns: (1fr,) * briefing.metrics.len(),
    column-gutter: 7pt,
    inset: 9pt,
    fill: rgb("#f3f5f8"),
    ..briefing.metrics.map(draw-metric),
  ))
}

#let figures = briefing.sections.values().filter(section => section.figure != none)
#if figures != () {
  block(spacing: 11pt, breakable: false, grid(
    columns: (1fr, 1fr),
    column-gutter: column-gap,
    draw-section(figures.first()),
    figures.slice(1).map(draw-section).join(),
  ))
}
#briefing.sections.values().filter(section => section.figure == none).map(draw-section).join()
#block(above: 11pt, width: 100%, inset: (top: 6pt), stroke: (top: 0.4pt + border), {
  text(8pt, fill: muted, (..briefing.footnotes, briefing.noise_notice).join(" "))
})
