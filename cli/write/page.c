/* Writes HTML, with its style inline and its charts as SVG. Markup in the user's text is
   escaped. */
#include "write/page.h"

#include <gyre/gyre.h>
#include <math.h>
#include <string.h>

#include "base/unicode.h"
#include "write/results.h"

char *html(const char *text) {
    buffer b = {0};
    append(&b, "", 0);
    for (const char *c = printable(text); *c; c++) {
        if (strchr("<>&\"'", *c))
            append_format(&b, "&#%d;", *c);
        else
            append(&b, c, 1);
    }
    return b.at;
}

static const char style[] =
    ":root{color-scheme:light "
    "dark;--ink:#1c2330;--faint:#5d6778;--rule:#dde1e8;--paper:#fff;--panel:#f4f6f9;--c0:#2563c9;--"
    "c1:#d9620f}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e8ef;--faint:#9aa4b5;--rule:#333b49;--paper:#"
    "14181f;--panel:#1d232d;--c0:#6ea3f7;--c1:#f5a054}}\n"
    "body{font:15px/1.5 "
    "system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:52rem;margin:2rem "
    "auto;padding:0 1rem;overflow-wrap:anywhere}\n"
    "h1{font-size:1.6rem}h2{font-size:1.2rem;margin-top:2.2rem}p,dt,th{color:var(--faint)}\n"
    "dl{display:flex;flex-wrap:wrap;gap:.6rem}dd{margin:0;font-size:1.3rem}\n"
    "dl div,pre{background:var(--panel);border-radius:6px;padding:.6rem "
    ".9rem}pre{white-space:pre-wrap}\n"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}\n"
    "th,td{text-align:left;font-weight:400;padding:.25rem .5rem;border-bottom:1px solid "
    "var(--rule)}\n"
    ".n{text-align:right;white-space:nowrap}figure{margin:1.5rem 0}\n"
    "figcaption span{margin-left:1.2rem;white-space:nowrap}svg{width:100%}svg "
    "text{font-size:12px;fill:var(--faint)}\n"
    "line{stroke:var(--rule)}path{fill:none;stroke:currentColor;stroke-width:1.8;stroke-linejoin:"
    "round;stroke-linecap:round}\n"
    "polygon{fill:currentColor;stroke:currentColor;stroke-width:3;opacity:.2}\n"
    "circle{fill:currentColor}.c0{color:var(--c0)}.c1{color:var(--c1)}\n";

void page_begin(buffer *page, const char *title) {
    append_format(page,
                  "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                  "style-src 'unsafe-inline'\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                  "<title>%s</title>\n<style>\n%s</style>\n</head>\n<body>\n<h1>%s</h1>\n",
                  html(title), style, html(title));
}

void page_end(buffer *page) {
    append_format(page, "<p>Written by gyre %s.</p>\n</body>\n</html>", gy_version());
}

static void add_members(buffer *page, const cJSON *object, const char *row, const char *name,
                        const char *value) {
    for (const cJSON *item = object->child; item; item = item->next)
        if (!cJSON_IsNull(item))
            append_format(page, "<%s><%s>%s</%s><%s>%s</%s></%s>\n", row, name,
                          html(result_name(item)), name, value, html(result_text(item)), value,
                          row);
}

void page_figures(buffer *page, const cJSON *object) {
    append_format(page, "<dl>\n");
    add_members(page, object, "div", "dt", "dd");
    append_format(page, "</dl>\n");
}

void page_table(buffer *page, const cJSON *object) {
    append_format(page, "<table>\n");
    add_members(page, object, "tr", "th", "td");
    append_format(page, "</table>\n");
}

/* ---- Charts */

enum {
    WIDTH = 800,
    HEIGHT = 300,
    LEFT = 70,
    RIGHT = 730,
    TOP = 10,
    BOTTOM = 256,
    TICKS = 5,
    MOST_DOTS = 70
};

typedef struct axis {
    double low, high, tick;
    double from, to; /* in the picture */
} axis;

/* Nearer to the end of the doubles, an axis would overflow. */
static bool is_drawn(double value) { return fabs(value) < 1e300; }

static bool has_band(const curve *v, int64_t i) {
    return v->lower && is_drawn(v->lower[i]) && is_drawn(v->upper[i]);
}

static double place(const axis *a, double value) {
    return a->from + (a->to - a->from) * (value - a->low) / (a->high - a->low);
}

/* 1, 2 or 5 times a power of ten. */
static double round_tick(double span) {
    double rough = span / TICKS, power = pow(10, floor(log10(rough)));
    return power * (rough > 7 * power ? 10 : rough > 3 * power ? 5 : rough > 1.5 * power ? 2 : 1);
}

static axis y_axis(const chart *c, int curves) {
    double low = INFINITY, high = -INFINITY;
    for (int k = 0; k < curves; k++)
        for (int64_t i = 0; i < c->count; i++) {
            const curve *v = &c->curves[k];
            if (!is_drawn(v->y[i])) continue;
            low = fmin(low, has_band(v, i) ? v->lower[i] : v->y[i]);
            high = fmax(high, has_band(v, i) ? v->upper[i] : v->y[i]);
        }
    if (low > high) low = high = 0;
    double room = 1e-6 * fabs(high) + 1e-30;
    if (high - low < room) low -= fmax(room, 0.5), high += fmax(room, 0.5);
    double tick = round_tick(high - low);
    return (axis){floor(low / tick) * tick, ceil(high / tick) * tick, tick, BOTTOM, TOP};
}

static void add_x_label(buffer *page, double x, double y, const char *text) {
    append_format(page, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%s</text>\n", x, y,
                  html(text));
}

static void add_axes(buffer *page, const chart *c, const axis *x, const axis *y) {
    for (int64_t i = llround(y->low / y->tick); i <= llround(y->high / y->tick); i++) {
        double value = (double)i * y->tick, at = place(y, value);
        append_format(page,
                      "<line x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/><text x=\"%d\" "
                      "y=\"%.1f\" text-anchor=\"end\">%.8g</text>\n",
                      LEFT, RIGHT, at, at, LEFT - 8, at + 4, value);
    }
    for (int64_t i = 0; c->x_texts && i < c->count; i += most((c->count - 1) / (TICKS - 1), 1))
        add_x_label(page, place(x, c->x[i]), BOTTOM + 18, c->x_texts[i]);
    for (int64_t i = (int64_t)ceil(x->low / x->tick); !c->x_texts && (double)i * x->tick <= x->high;
         i++)
        add_x_label(page, place(x, (double)i * x->tick), BOTTOM + 18,
                    format("%.0f", (double)i * x->tick));
    add_x_label(page, (LEFT + RIGHT) / 2.0, HEIGHT - 6, c->x_name);
}

/* Each unbroken run of the band is a polygon: forth along its top, and back along its bottom. */
static void add_band(buffer *page, const chart *c, const curve *v, const axis *x, const axis *y) {
    for (int64_t first = 0, end; first < c->count; first = end + 1) {
        for (end = first; end < c->count && has_band(v, end);) end++;
        if (end == first) continue;
        append_format(page, "<polygon points=\"");
        for (int64_t i = first; i < end; i++)
            append_format(page, "%.1f,%.1f ", place(x, c->x[i]), place(y, v->upper[i]));
        for (int64_t i = end - 1; i >= first; i--)
            append_format(page, "%.1f,%.1f ", place(x, c->x[i]), place(y, v->lower[i]));
        append_format(page, "\"/>");
    }
}

static bool stands_alone(const chart *c, const double *values, int64_t i) {
    return (i == 0 || !is_drawn(values[i - 1])) && (i + 1 == c->count || !is_drawn(values[i + 1]));
}

static void add_curve(buffer *page, const chart *c, int k, const axis *x, const axis *y) {
    const double *values = c->curves[k].y;
    append_format(page, "<g class=\"c%d\">", k);
    add_band(page, c, &c->curves[k], x, y);
    append_format(page, "<path d=\"");
    for (int64_t i = 0; i < c->count; i++)
        if (is_drawn(values[i]))
            append_format(page, "%c%.1f %.1f", i && is_drawn(values[i - 1]) ? 'L' : 'M',
                          place(x, c->x[i]), place(y, values[i]));
    append_format(page, "\"/>\n");
    for (int64_t i = 0; i < c->count; i++)
        if (is_drawn(values[i]) && (c->count <= MOST_DOTS || stands_alone(c, values, i)))
            append_format(page,
                          "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\"><title>%.5g</title></circle>\n",
                          place(x, c->x[i]), place(y, values[i]), values[i]);
    append_format(page, "</g>\n");
}

void page_chart(buffer *page, const chart *c) {
    if (c->count == 0) return;
    int curves = c->curves[1].name ? 2 : 1;
    double first = c->x[0] - (c->count == 1),
           last = fmax(c->x[c->count - 1] + (c->count == 1), first + 1);
    axis x = {first, last, fmax(round_tick(last - first), 1), LEFT, RIGHT}, y = y_axis(c, curves);
    append_format(page, "<figure>\n<figcaption><b>%s</b>", html(c->title));
    for (int k = 0; k < curves; k++)
        append_format(page, " <span class=\"c%d\">&#9679; %s</span>", k, html(c->curves[k].name));
    append_format(page,
                  "</figcaption>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
                  WIDTH, HEIGHT, html(c->title));
    add_axes(page, c, &x, &y);
    for (int k = 0; k < curves; k++) add_curve(page, c, k, &x, &y);
    append_format(page, "</svg>\n</figure>\n");
}
