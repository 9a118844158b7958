//go:build linux || darwin

package dirstore

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"
)

// processState judges the owner of a lock that has only its PID to go by.
func processState(pid int, lockedAt time.Time) (state, reason string) {
	switch err := syscall.Kill(pid, 0); {
	case errors.Is(err, syscall.ESRCH):
		return "dead", "owner-dead"
	case err != nil:
		return "unverifiable", "owner-not-signalable"
	}
	if started, ok := processStart(pid); ok && started.Sub(lockedAt) > 2*time.Second {
		return "reused", "pid-reused"
	}
	return "live", "owner-live"
}

// processStart reads Linux's /proc, whose clock ticks are hundredths of a second.
func processStart(pid int) (time.Time, bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	uptime, _ := os.ReadFile("/proc/uptime")
	// The command's name, in parentheses, may hold anything. starttime is field 22.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	up, _, _ := bytes.Cut(uptime, []byte(" "))
	seconds, err := strconv.ParseFloat(string(up), 64)
	if len(fields) < 20 || err != nil {
		return time.Time{}, false
	}
	ticks, err := strconv.ParseFloat(string(fields[19]), 64)
	return time.Now().Add(time.Duration((ticks/100 - seconds) * float64(time.Second))), err == nil
}
