"""Pasted text selects exactly the pairs that it names, or nothing, with the cause."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.name_matching import VolumeIndex, select_pairs


def make_volume(location, volume_id, project="mill"):
    return VolumeName(f"projects/{project}/locations/{location}/volumes/{volume_id}")


CAD = make_volume("us-east4", "cad")
STOCK = make_volume("us-east4", "stock")
PAIR_KEYS = {
    CAD: "cad",
    make_volume("us-west2", "cad"): "cad",
    STOCK: "stock",
    make_volume("us-west2", "stock-dr"): "stock",
    make_volume("europe-west3", "home"): "home",
    make_volume("europe-west4", "home"): "home",
    make_volume("us-east4", "home"): None,
    make_volume("europe-west4", "home", "lab"): None,
    make_volume("us-east4", "archive"): "archive",
}
REPLICATIONS = {CAD: f"{CAD}/replications/cad-mirror", STOCK: f"{STOCK}/replications/archive"}
INDEX = VolumeIndex(PAIR_KEYS.items(), {"123456": "mill"}, REPLICATIONS)
CONSOLE = "https://console.cloud.google.com/netapp"


@pytest.mark.parametrize(
    "text",
    [
        "cad\n# europe-west3/home\n  #home\nstock # not home",
        f"// europe-west3/home\n//home\ncad //netapp.googleapis.com/{STOCK}",
        'volumes:\n  - cad\n  # - europe-west3/home\n  - "stock"',
        '[\n  "cad",\n  # "europe-west3/home",\n  "stock",\n]',
        "1. “cad”\n2) `sto\u200bck`\xa0",
        "• us-east4/cad → us-west2/cad\r* stock -> stock-dr",
        "123456/us-east4/cad projects/123456/locations/us-east4/volumes/stock",
        "cad-mirror, us-east4/stock/archive",
        f"https://netapp.googleapis.com/v1/{CAD} {STOCK}/replications/archive",
        f"{CONSOLE}/volumes/locations/us-east4/volumes/cad/overview?authuser=1&project=mill#top\n"
        f"{CONSOLE}/volumes/details/us-east4/stock;tab=replication?project=123456",
        "Volume\ncad\n\nstock",
        "```csv\nvolume,location\ncad,us-east4\nstock,us-east4\n```",
        pytest.param("cad" + " " * 299_990 + "stock", id="maximum-length"),
        "\ufeffOwner\tVolume name\tRegion\tDepends on\r\nAl\tcad\tus-east4\thome\r\n\t\t\t\r\nBo\tSTOCK\t\r\n",
        'Name;Volume;Notes\nhome;cad;"two\n# lines; home"\n#home;europe-west3/home;\nx;stock;',
        "#,volume,project\n1,cad,123456\n2,stock,mill",
        "Source volume,Source region,Destination volume,Destination region\ncad,us-east4,,\n,,stock-dr,us-west2",
        "| Volume | Location |\n|---|:--|\n| cad | us-east4 |\n| stock | us-east4 |",
        "┌───────┬──────────┐\n│ NAME │ LOCATION │\n├──┼──┤\n│ cad │ us-east4 │\n│ stock │ us-east4 │\n└──┴──┘",
        "VOLUME_NAME  POOL  LOCATION\ncad                us-east4\n\nVOLUME_NAME  LOCATION\nstock-dr  us-west2",
        "VOLUME_NAME LOCATION SHARE_NAME\ncad us-east4 home\nstock us-east4 home",
        "VOLUME_NAME: cad\nLOCATION: us-east4\n\nVOLUME_NAME: stock\nLOCATION: us-east4\n",
        "Replication,Location\ncad-mirror,us-east4\narchive,us-east4",
        f'[{{"name": "{CAD}", "labels": {{"name": "home"}}}}]\n[]\n{{"volumes": [{{"name": "{STOCK}"}}]}}',
        f"---\ndescription: europe-west3/home\nname: {CAD}\n---\nname: {STOCK}\n---\n",
    ],
)
def test_supported_format_selects_only_the_named_pairs(text):
    selection = select_pairs(text, INDEX)
    assert selection.pair_keys == ("cad", "stock")
    assert selection.errors == ()


@pytest.mark.parametrize(
    ("text", "expected_code", "expected_detail"),
    [
        ("cad home", "volume_ambiguous", "mill/europe-west3/home or mill/us-east4/home (no replication)"),
        ("europe-west4/home", "volume_ambiguous", "lab/europe-west4/home (no replication) or mill/europe-west4/home"),
        ("us-east4/home", "volume_unpaired", "us-east4/home is not a volume in any pair: it has no replication"),
        ("archive", "volume_ambiguous", "mill/us-east4/archive or mill/us-east4/stock"),
        ("999/us-east4/cad", "project_number_unknown", "999"),
        (f"{CAD}/snapshots/daily", "volume_name_invalid", "snapshots/daily"),
        (f"{CONSOLE}/volumes/locations/us-east4/volumes/cad?project=lab", "volume_not_found", "lab/us-east4/cad"),
        (f"{CONSOLE}/pools/us-east4/cad?project=mill", "volume_name_invalid", "pools/us-east4/cad"),
        ("https://[cad", "volume_name_invalid", "https:"),
        ("cad\n/*\nstock\n*/", "volume_name_invalid", "/*"),
        ("cad\n~~stock~~", "volume_name_invalid", "~~stock~~"),
        ("cad\n-- stock", "volume_not_found", "--"),
        ("cad\n#N/A", "volume_name_invalid", "#N/A"),
        ("# cad", "paste_empty", ""),
        ("volume,location", "paste_empty", ""),
        ("volume,location\ncad,europe-west3", "volume_not_found", "europe-west3/cad"),
        ("volume,project\ncad,1.23456E+05", "paste_invalid_project", "Line 2: “1.23456e+05”"),
        ("volume,project\ncad,lab", "volume_not_found", "lab/*/cad"),
        (f"volume,location\n{CAD},us-west2", "paste_location_conflict", "Line 2: the location us-west2"),
        ("volume,location\ncad,us-east4\n,us-east4", "paste_name_missing", "Line 3"),
        ("volume,location\ncad,us-east4,stock", "paste_column_mismatch", "Line 2 has 3 columns; the header has 2"),
        ("volume,volume\ncad,stock", "paste_duplicate_field", "Line 2 has more than one value for volume"),
        ('volume,notes\ncad,"open\nstock,x', "paste_invalid_csv", "Line 2"),
        ("VOLUME_NAME  LOCATION  STATE\ncad stock", "paste_column_mismatch", "Line 2 does not align"),
        ("source,destination\ncad,stock-dr", "volumes_in_different_pairs", "cad and stock-dr"),
        ("stock\nvolume,location\ncad,us-east4", "paste_text_above_header", "Line 1 is above the header on line 2"),
        ("stock, name\ncad, cad", "paste_ambiguous_header", "stock"),
        (f'[{{"name": "{CAD}"}}, {{"na', "paste_invalid_json", ""),
        (f'[{{"name": "{CAD}"}}, {{"state": "READY"}}]', "paste_name_missing", "Item 2"),
        (f'{{"volumes": [{{"name": "{CAD}"}}], "nextPageToken": "x"}}', "paste_name_missing", "Item 1"),
        (
            f'{{"name": "projects/mill/locations/l/backupVaults/v", "sourceVolume": "{CAD}"}}',
            "volume_name_invalid",
            "backupVaults/v",
        ),
        (f"name: {CAD}\nname: {STOCK}", "paste_duplicate_field", "more than one value for name"),
        (f"name: {CAD}\n  state: [", "paste_invalid_yaml", ""),
        ("a: &a [cad]\nvolumes: *a", "paste_invalid_yaml", "aliases"),
        ("a: " + "[" * 100 + "]" * 100, "paste_invalid_yaml", "20 levels"),
        ("Volumes in wave\ncad stock archive", "volume_not_found", "Volumes"),
    ],
)
def test_ambiguous_or_invalid_text_selects_nothing_and_names_the_cause(text, expected_code, expected_detail):
    selection = select_pairs(text, INDEX)
    assert selection.pair_keys == ()
    assert selection.errors[0].code == expected_code
    assert expected_detail in str(selection.errors[0])


def test_ignored_lines_and_columns_are_reported():
    assert select_pairs("volume,Fail over?\n#stock,yes\ncad,no", INDEX).notes == (
        "Selected every row of the table. Ignored columns: Fail over?.",
        "Ignored 1 comment, on line 2.",
    )


FRAGMENTS = ["cad", "volume", "name", "location", "https://", "---", *" \t\n\r,;|\"'#/:-[]{}&*\0\ud800"]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_any_text_gives_a_selection_or_an_error(text):
    selection = select_pairs(text, INDEX)
    assert (selection.pair_keys, bool(selection.errors)) in {(("cad",), False), ((), not text.isspace() and bool(text))}


def count_calls(text):
    call_count = 0

    def count_call(frame, event, argument):
        nonlocal call_count
        call_count += 1

    sys.setprofile(count_call)
    try:
        select_pairs(text, INDEX)
    finally:
        sys.setprofile(None)
    return call_count


@pytest.mark.parametrize("separator", [",", "  "])
def test_work_is_linear_in_columns_plus_rows(separator):
    def make_table(size):
        return separator.join(["volume", *(f"c{index}" for index in range(size))]) + "\ncad" * size

    assert count_calls(make_table(800)) < 2.5 * count_calls(make_table(400))
