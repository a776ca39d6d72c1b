"""Writes workbooks as XML, in the several ways that programs do."""

import io
import re
import zipfile
from datetime import date, datetime, time
from xml.sax.saxutils import escape, quoteattr

SCHEMAS = "http://schemas.openxmlformats.org"
MAIN, LINKS = f"{SCHEMAS}/spreadsheetml/2006/main", f"{SCHEMAS}/officeDocument/2006/relationships"


class Raw(str):
    """A cell's XML after its reference, such as 't="e"><v>#N/A</v>'."""


def zipped(parts):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return out.getvalue()


def relationships(links):
    items = "".join(
        f'<Relationship Id="r{i}" Type="{LINKS}/{kind}" Target="{target}"/>'
        for i, (kind, target) in enumerate(links)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{items}</Relationships>'


def runs(text):
    """Rich text, with a hint on how to say it."""
    pieces = "".join(
        f'<r><rPr><b/></rPr><t xml:space="preserve">{escape(piece)}</t></r>'
        for piece in (text[:3], text[3:])
    )
    return f'{pieces}<rPh sb="0" eb="1"><t>hint</t></rPh>'


def parts_of(
    sheets,
    inline=False,
    rich=False,
    references=True,
    prefix=False,
    date_format=14,
    from_1904=False,
    hidden=(),
    after_cells="",
    after_sheets="",
    folder="",
):
    """`sheets` is rows, or rows by the names of sheets. `date_format` is a number or a code."""
    sheets = sheets if isinstance(sheets, dict) else {"Sheet1": sheets}
    strings, epoch = {}, datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30)

    def content(value):
        if isinstance(value, Raw):
            return value
        if isinstance(value, bool):
            return f't="b"><v>{value:d}</v>'
        if isinstance(value, str):
            text = runs(value) if rich else f'<t xml:space="preserve">{escape(value)}</t>'
            if inline:
                return f't="inlineStr"><is>{text}</is>'
            return f't="s"><v>{strings.setdefault(text, len(strings))}</v>'
        if isinstance(value, time):
            return f's="3"><v>{(value.hour * 60 + value.minute) / 1440!r}</v>'
        if isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            return f's="1"><v>{(moment - epoch).total_seconds() / 86400:.15g}</v>'
        return f's="2"><v>{value:.17g}</v>'

    def row_xml(line, row):
        if not references:
            cells = ("<c/>" if value is None else f"<c {content(value)}</c>" for value in row)
            return f"<row>{''.join(cells)}</row>"
        cells = (
            f'<c r="{chr(65 + i)}{line}" {content(value)}</c>'
            for i, value in enumerate(row)
            if value is not None
        )
        return f'<row r="{line}">{"".join(cells)}</row>' if row else ""

    def part(root, body):
        xml = f'<{root} xmlns="{MAIN}" xmlns:r="{LINKS}">{body}</{root}>'
        return re.sub("<(/?)", r"<\1x:", xml).replace("xmlns=", "xmlns:x=") if prefix else xml

    parts, tabs = {"_rels/.rels": relationships([("officeDocument", "xl/workbook.xml")])}, ""
    for i, (name, rows) in enumerate(sheets.items()):
        cells = "".join(row_xml(line, row) for line, row in enumerate(rows, 1))
        body = f'<dimension ref="A1:XFD1048576"/><sheetData>{cells}</sheetData>{after_cells}'
        parts[f"xl/worksheets/{i}.xml"] = part("worksheet", body)
        state = "hidden" if name in hidden else "visible"
        tabs += f'<sheet name={quoteattr(name)} sheetId="{9 - i}" state="{state}" r:id="r{i}"/>'
    system = f'<workbookPr date1904="{str(from_1904).lower()}"/>'
    parts["xl/workbook.xml"] = part("workbook", f"{system}<sheets>{tabs}</sheets>{after_sheets}")
    links = [("worksheet", f"{folder}worksheets/{i}.xml") for i in range(len(sheets))]
    links += [("styles", f"{folder}styles.xml"), ("sharedStrings", f"{folder}strings.xml")]
    parts["xl/_rels/workbook.xml.rels"] = relationships(links)
    parts["xl/strings.xml"] = part("sst", "".join(f"<si>{text}</si>" for text in strings))

    codes = {164: '[Red][$€-407]#,##0.00\\ "days"\\d_m', 165: str(date_format)}
    formats = "".join(f'<numFmt numFmtId="{i}" formatCode={quoteattr(codes[i])}/>' for i in codes)
    ids = [0, 165 if isinstance(date_format, str) else date_format, 164, 20]
    styles = "".join(f'<xf numFmtId="{number}"/>' for number in ids)
    parts["xl/styles.xml"] = part(
        "styleSheet",
        f'<numFmts>{formats}</numFmts><cellStyleXfs><xf numFmtId="14"/></cellStyleXfs>'
        f"<cellXfs>{styles}</cellXfs>",
    )
    return parts


def workbook(sheets, **how):
    return zipped(parts_of(sheets, **how))
