"""The table of network interfaces that the binary includes."""

from scripts import interfaces


def test_the_table_is_what_motos_instance_types_give():
    assert interfaces.TABLE.read_text(encoding="utf-8") == interfaces.render(), "run `make interfaces`"


def test_an_instance_keeps_one_interface_and_only_its_first_card_counts():
    rows = {line.split()[0]: line.split()[1:] for line in interfaces.render().splitlines()}
    assert "large=2" in rows["c5"]  # three interfaces
    assert "24xlarge=14" in rows["p4d"]  # sixty, on four cards
