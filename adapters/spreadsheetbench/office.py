"""Has LibreOffice compute the formulas of workbooks, in one call for all."""

import uuid

from envlab.runtime.shell import Shell

SECONDS = 300
# By default LibreOffice trusts the values that Excel stored.
ALWAYS_RECALCULATE = b"""<?xml version="1.0"?>
<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Calc/Formula/Load">
<prop oor:name="OOXMLRecalcMode"><value>0</value></prop></item>
</oor:items>"""


def recalculate(shell: Shell, workbooks: list[bytes]) -> list[bytes | None]:
    """Return each workbook recalculated, or None if it does not open. Give a new `shell`."""
    names = [f"{uuid.uuid4().hex}.xlsx" for _ in workbooks]  # so no formula can refer to the gold
    shell.write("/tmp/profile/user/registrymodifications.xcu", ALWAYS_RECALCULATE)
    for name, workbook in zip(names, workbooks, strict=True):
        shell.write(f"/tmp/in/{name}", workbook)
    command = ["soffice", "-env:UserInstallation=file:///tmp/profile", "--headless"]
    command += ["--convert-to", "xlsx", "--outdir", "/tmp/out", *(f"/tmp/in/{n}" for n in names)]
    shell.chore(command, seconds=SECONDS)
    return [shell.read(f"/tmp/out/{name}") for name in names]
