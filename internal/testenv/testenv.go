// Package testenv finds what some tests need from outside the checkout. Where
// it is missing a test skips with the reason, and with CI=true it fails.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Missing skips the test, or in CI fails it.
func Missing(tb testing.TB, format string, args ...any) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf(format, args...)
	}
	tb.Skipf(format, args...)
}

// Root returns the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Shared returns the path of a file or folder under ../shared.
func Shared(tb testing.TB, path ...string) string {
	tb.Helper()
	full := filepath.Join(append([]string{Root(), "..", "shared"}, path...)...)
	if _, err := os.Stat(full); err != nil {
		Missing(tb, "needs ../shared/%s beside the checkout", filepath.Join(path...))
	}
	return full
}

// Program returns the path of a program on PATH.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, "needs %s on PATH", name)
	}
	return path
}
