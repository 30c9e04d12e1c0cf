"""Mask what enters the history, whether it comes from a file, an upload or an import."""

import zlib
from collections.abc import Iterator

from msgspec.structs import replace

from whyred.ci.history.model import StoredDiagnosis
from whyred.core.secrets import masking
from whyred.core.secrets.aliases import aliases_of
from whyred.core.secrets.replays import masked_replay
from whyred.reports.contents import Contents, Entry, Signature, packed
from whyred.reports.signatures import storable_line
from whyred.reports.similarity import normalized


def masked_contents(contents: Contents) -> Contents:
    tests, has_errors = [], False
    for entries in contents.unpacked():
        tests += masking.holding_secrets([entry.test for entry in entries])
        errors = {each for entry in entries for each in entry.signatures}
        has_errors = has_errors or any(masked_signature(each) != each for each in errors)
    aliases = aliases_of(tests)

    def changed() -> Iterator[Entry]:
        for entry in (entry for entries in contents.unpacked() for entry in entries):
            signatures = tuple(map(masked_signature, entry.signatures))
            yield replace(entry, test=aliases.get(entry.test, entry.test), signatures=signatures)

    batches = packed(changed()) if aliases or has_errors else contents.batches
    summary, diagnoses = masking.masked((contents.summary, contents.diagnoses))
    facts = contents.facts and replace(contents.facts, title=storable_line(contents.facts.title))
    return replace(contents, summary=summary, batches=batches, diagnoses=diagnoses, facts=facts)


def masked_signature(signature: Signature) -> Signature:
    """Mask a signature, and give it the digest it would have had if masked when read."""
    new = masking.masked(signature)
    if new.digest or new.message == signature.message:
        return new
    return replace(new, digest=f"{zlib.crc32(normalized(signature.message).encode()) % 1024:x}")


def masked_diagnosis(stored: StoredDiagnosis) -> StoredDiagnosis:
    replay = stored.replay and masked_replay(stored.replay)
    test, document = masking.masked((stored.test, stored.document))
    return replace(stored, test=test, document=document, replay=replay)
