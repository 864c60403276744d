import pytest

from tests.reports.tables import write_awkward_table


@pytest.fixture(scope="session")
def awkward_csv(tmp_path_factory):
    return write_awkward_table(tmp_path_factory.mktemp("tables") / "awkward.csv")
