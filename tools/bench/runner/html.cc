#include "tools/bench/runner/html.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/runner/formats.h"
#include "tools/os/process.h"

namespace flowtier::bench {
namespace {

// Clusters of bars: one for each scenario, with a bar for each entry.
struct Chart {
  std::string title;
  std::string axis;
  std::vector<std::string> entries;
  std::vector<std::pair<const Scenario*, std::map<std::string, Spread>>> clusters;
};

std::string Escaped(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

// Within single quotes, gnuplot gives no other character a meaning.
std::string Quoted(absl::string_view text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "''"}, {"\n", " "}}), "'");
}

std::vector<Chart> ChartsOf(const Report& report) {
  std::vector<Chart> charts;
  for (const Outcome& outcome : report.outcomes) {
    const std::string kind = outcome.scenario.Title(/*with_sizes=*/false);
    for (const Row& row : outcome.Rows()) {
      if (row.figure.empty()) continue;
      const std::string title =
          absl::StrCat(kind, " (", row.figure, ", beside ", outcome.entries[0].name, ")");
      auto chart = std::ranges::find(charts, title, &Chart::title);
      if (chart == charts.end()) chart = charts.insert(chart, {title, row.unit});
      if (chart->clusters.empty() || chart->clusters.back().first != &outcome.scenario) {
        chart->clusters.push_back({&outcome.scenario, {}});
      }
      chart->clusters.back().second[row.entry->name] = row.value;
      if (std::ranges::count(chart->entries, row.entry->name) == 0) {
        chart->entries.push_back(row.entry->name);
      }
    }
  }
  return charts;
}

// The entries that ran stand side by side, and each keeps its colour.
std::string ScriptFor(const Chart& chart) {
  size_t most_bars = 1;
  for (const auto& [scenario, bars] : chart.clusters) most_bars = std::max(most_bars, bars.size());
  const double width = std::min(0.8 / most_bars, 0.1 * chart.clusters.size());
  std::map<std::string, std::string> data;
  std::vector<std::string> ticks;
  for (const auto& [scenario, bars] : chart.clusters) {
    double x = ticks.size() - width * (bars.size() - 1) / 2;
    for (const std::string& entry : chart.entries) {
      if (!bars.contains(entry)) continue;
      const Spread& bar = bars.at(entry);
      absl::StrAppendFormat(&data[entry], "%g %g %g %g\n", x, bar.median, bar.min, bar.max);
      x += width;
    }
    ticks.push_back(absl::StrCat(Quoted(scenario->Sizes()), " ", ticks.size()));
  }

  std::string script = absl::StrFormat(
      "set terminal svg size 860,360 font 'sans-serif,12' noenhanced background 'white'\n"
      "set title %s; set ylabel %s; set xtics (%s) scale 0 %s; set ytics nomirror\n"
      "set xrange [-0.5:%g]; set yrange [0:*]; set offsets 0,0,graph 0.05,0; set boxwidth %g\n"
      "set key outside right top Left reverse; set grid ytics; set border 3; set style fill "
      "solid\n",
      Quoted(chart.title), Quoted(chart.axis), absl::StrJoin(ticks, ","),
      ticks.size() > 3 ? "rotate by -20" : "", ticks.size() - 0.5, 0.9 * width);
  std::vector<std::string> plots;
  for (int i = 1; const std::string& entry : chart.entries) {
    absl::StrAppend(&script, "$d", i, " << END\n", data[entry], "END\n");
    plots.push_back(absl::StrFormat(
        "$d%1$d using 1:2 with boxes linetype %1$d title %2$s, "
        "$d%1$d using 1:3:(0):($4-$3) with vectors nohead linecolor 'black' notitle",
        i++, Quoted(entry)));
  }
  return absl::StrCat(script, "plot ", absl::StrJoin(plots, ", "), "\n");
}

absl::StatusOr<std::string> Draw(const Chart& chart) {
  ASSIGN_OR_RETURN(const os::CommandResult result,
                   os::RunCommand({"gnuplot"}, {.input = ScriptFor(chart)}));
  const size_t start = result.out.find("<svg");
  if (result.exit_status == 0 && start != std::string::npos) return result.out.substr(start);
  return absl::UnknownError("gnuplot failed: " + result.err);
}

std::string FormatTable(const Outcome& outcome) {
  const auto table = TableOf(outcome);
  std::string html = "<table>\n";
  for (const std::vector<std::string>& row : table) {
    const char* tag = &row == table.data() ? "th" : "td";
    html += "<tr>";
    for (const std::string& cell : row) {
      const size_t span = &cell == &row.back() ? table[0].size() - row.size() + 1 : 1;
      absl::StrAppendFormat(&html, "<%1$s colspan=%2$d>%3$s</%1$s>", tag, span, Escaped(cell));
    }
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

}  // namespace

std::vector<Plot> DrawPlots(const Report& report) {
  std::vector<Plot> plots;
  for (const Chart& chart : ChartsOf(report)) plots.push_back({chart.title, Draw(chart)});
  return plots;
}

std::string FormatHtml(const Report& report, const std::vector<Plot>& plots) {
  std::string html = absl::StrCat(
      "<!DOCTYPE html>\n<meta charset=utf-8>\n<title>flowtier bench</title>\n"
      "<style>body { font: 14px sans-serif; margin: 2em } svg { display: block; margin: 1em 0 }\n"
      "th, td { padding: 2px 10px; text-align: left; border-bottom: 1px solid #ddd }</style>\n"
      "<h1>flowtier bench</h1>\n<p>",
      Escaped(Preamble(report)), " Whiskers give the least and the most.</p>\n");
  for (const Plot& plot : plots) {
    html += plot.svg.value_or(absl::StrCat("<p>No plot of ", Escaped(plot.title), ": ",
                                           Escaped(plot.svg.status().message()), "</p>\n"));
  }
  for (const Outcome& outcome : report.outcomes) {
    absl::StrAppend(&html, "<h2>", Escaped(outcome.scenario.Title()), "</h2>\n",
                    FormatTable(outcome));
  }
  return html;
}

}  // namespace flowtier::bench
