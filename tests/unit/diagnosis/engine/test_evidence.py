from whyred.diagnosis.engine.evidence import TrialLog
from whyred.trials.model.trial import Outcome, Trial


def test_a_discarded_pass_is_no_longer_evidence():
    log = TrialLog()
    log.discard("alone", [log.add("alone", Trial(("test",)), Outcome("passed"))])
    assert (log.passes, log.all_passes, log.rows) == (0, 0, ())
