import pandas as pd
import pytest

from savar import SavarError, estimate

HEADINGS = ["State", "Action", "Reward", "NextState", "Terminated"]


@pytest.mark.parametrize("form", ["tuples", "dicts", "frame", "file"])
def test_every_form_gives_the_same_columns(form, tmp_path):
    def read(terminated):
        rows = [(3, "go", 0.5, 7, False), (7, "stop", -2.0, None, terminated)]
        frame = pd.DataFrame(rows, columns=HEADINGS)
        frame.to_csv(path := tmp_path / "log.csv", index=False)
        forms = {"tuples": rows, "dicts": frame.to_dict("records"), "frame": frame, "file": path}
        return estimate(forms[form], gamma=0.5)

    with pytest.raises(SavarError, match="line 3" if form == "file" else "row 1"):
        read(terminated=False)
    mdp = read(terminated=True).mdp
    assert mdp.sign == -1 and mdp.outcomes.cost.tolist() == [-0.5, 2]
    assert mdp.outcomes.terminated.tolist() == [False, True]
    assert (mdp.outcomes.next_state.tolist(), mdp.states) == ([1, 1], (3, 7))
