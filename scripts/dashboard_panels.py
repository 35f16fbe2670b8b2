"""The panels and queries that scripts/render-dashboard is written in."""

import re

from grafana_foundation_sdk.builders import common, prometheus, timeseries
from grafana_foundation_sdk.models.dashboard import DataSourceRef

SOURCE = DataSourceRef("prometheus", "${datasource}")


def rate(metric, by="", where=""):
    return f"sum{f' by ({by})' if by else ''} (rate({metric}{{{where}}}[$__rate_interval]))"


def quantile(share, histogram, by="", where=""):
    buckets = rate(f"{histogram}_bucket", f"le, {by}" if by else "le", where)
    return f"histogram_quantile({share}, {buckets})"


def shared(gauge, by="pool"):
    """Every scheduler reports the same value, so they must not be summed."""
    return f"sum by ({by}) (max by (fleet, {by}) ({gauge}{{}}))"


def part_of_pool(amounts):
    return f"({amounts}) / on (fleet, pool) group_left sum by (fleet, pool) ({amounts})"


def panel(title, unit, description, *queries):
    """Each query is a legend and an expression, whose `{}` is narrowed to the chosen fleet."""
    built = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .unit(unit)
        .min(0)
        .fill_opacity(10)
        .legend(common.VizLegendOptions().show_legend(True))
        .span(8)
        .height(8)
    )
    for letter, (legend, expression) in zip("ABC", queries, strict=False):
        narrowed = re.sub(r"\{(\w)", r"{, \1", expression).replace("{", '{fleet=~"$fleet"')
        built.with_target(
            prometheus.Dataquery().ref_id(letter).expr(narrowed).legend_format(legend)
        )
    return built
