import re

from django.db import migrations

#: The headings that were read without being named.
PATIENT = r"(patient|patienten|pat|subject)(id|no|nr|number)?|pid|mrn"
SPLIT = r"split|set|subset|partition"


def upgrade(apps, schema_editor):
    """An import may have several tables, and several columns of ids and of labels."""
    for record in apps.get_model("ingest", "Import").objects.iterator():
        chosen = record.chosen
        for name in ("labels", "id_column", "label_column"):
            if isinstance(value := chosen.get(name), str):
                chosen[name] = [value] if value else []
        if record.stage in ("preview", "started") and "label_source" in record.preview:
            fixed = spelled_out(chosen, record.preview)
            defaults = {"keep_masks": False, "path_pattern": ""}
            chosen["asked"] = {name: chosen.get(name, defaults.get(name, [])) for name in fixed}
            chosen |= fixed
        record.save(update_fields=["chosen"])


def spelled_out(chosen, preview):
    """The options that keep an unfinished import to the files and columns of its preview."""
    fixed = {"keep_masks": True, "path_pattern": "*"}
    tables = chosen.get("labels") or preview.get("label_files")
    if not tables:
        return fixed | {"ignore_table": ["*"]}

    def heading(column):
        return "" if column.endswith(", ...)") else column.partition(" (")[2][:-1]

    def reference(column):
        """Several tables may have their columns in different orders."""
        return (len(tables) > 1 and heading(column)) or column.partition(" ")[0]

    fixed["labels"] = tables
    for name in ("id_column", "label_column"):
        if preview.get(name):
            fixed[name] = [reference(preview[name])]
    # A column that another option names keeps that role.
    fixed["ignore_column"] = [
        reference(column)
        for _, column in preview.get("choices", {}).get("note_columns", [])
        if not re.fullmatch(f"{PATIENT}|{SPLIT}", re.sub(r"[\W_]", "", heading(column).lower()))
    ]
    return fixed


class Migration(migrations.Migration):
    dependencies = [("ingest", "0004_identity")]
    operations = [migrations.RunPython(upgrade, migrations.RunPython.noop)]
