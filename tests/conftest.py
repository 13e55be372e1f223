import signal

from hypothesis import settings

# Imported lazily, during a test that skips the plots, it would keep that test's stand-in for good.
import mario_llm.report.pages.comparison_page  # noqa: F401
from mario_llm.game import emulator
from tests.support.emulators import reused_emulator

emulator._LeanEnv = reused_emulator

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
