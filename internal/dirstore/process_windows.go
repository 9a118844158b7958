package dirstore

import (
	"errors"
	"time"

	"golang.org/x/sys/windows"
)

// processState judges the owner of a lock that has only its PID to go by.
func processState(pid int, _ time.Time) (state, reason string) {
	h, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	if errors.Is(err, windows.ERROR_INVALID_PARAMETER) {
		return "dead", "owner-dead"
	} else if err != nil {
		return "unverifiable", "owner-not-signalable"
	}
	defer windows.CloseHandle(h)
	if event, err := windows.WaitForSingleObject(h, 0); err == nil && event == windows.WAIT_OBJECT_0 {
		return "dead", "owner-dead"
	}
	return "live", "owner-live"
}
