"""Job objects, with which Windows ends a process and all that it has started."""

import time

import psutil
import win32api
import win32con
import win32job

CREATE_SUSPENDED = win32con.CREATE_SUSPENDED
LONGEST_WAIT = 10.0  # Seconds


class Job:
    """Its processes also die when ours does, since that closes the handle."""

    def __init__(self, suspended: int) -> None:
        """Take in the process with that id and resume it. It can so have no child outside."""
        self.handle = win32job.CreateJobObject(None, "")
        kind = win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(self.handle, kind)
        limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(self.handle, kind, limits)
        rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
        win32job.AssignProcessToJobObject(
            self.handle, win32api.OpenProcess(rights, False, suspended)
        )
        psutil.Process(suspended).resume()

    def end(self) -> None:
        """Wait until all are gone, since a file that one holds open cannot be removed."""
        win32job.TerminateJobObject(self.handle, 1)
        kind = win32job.JobObjectBasicAccountingInformation
        deadline = time.monotonic() + LONGEST_WAIT
        while win32job.QueryInformationJobObject(self.handle, kind)["ActiveProcesses"]:
            if time.monotonic() > deadline:
                return
            time.sleep(0.002)
