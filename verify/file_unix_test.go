//go:build unix

package verify_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/verify"
)

func TestFileLinks(t *testing.T) {
	top := must(filepath.EvalSymlinks(t.TempDir()))
	root := filepath.Join(top, "root")
	write(filepath.Join(root, "dir", "notes"), content)
	write(filepath.Join(top, "outside", "notes"), content)
	for name, to := range map[string]string{
		"root/relative": "dir/notes", "root/absolute": filepath.Join(root, "dir"), "root/round-trip": "../root/dir", "root/dangling-in": "dir/missing",
		"root/out": "../outside", "root/out-absolute": filepath.Join(top, "outside", "notes"), "root/loop": "loop",
		"root/dangling-out": "../outside/missing", "root/dangling-out-absolute": filepath.Join(top, "missing"), "alias": "root", "back-in": "root",
	} {
		check(os.Symlink(to, filepath.Join(top, name)))
	}
	for _, dir := range []string{root, filepath.Join(top, "alias")} {
		wantFiles(t, dir, map[string]effect.Reason{
			"relative":              effect.DigestMatch,
			"absolute/notes":        effect.DigestMatch,
			"round-trip/notes":      effect.DigestMatch,
			root + "/dir/notes":     effect.DigestMatch,
			dir + "/relative":       effect.DigestMatch,
			"absolute/missing":      effect.CompleteQueryNoMatch,
			"dangling-in":           effect.CompleteQueryNoMatch,
			"out/notes":             effect.ContainerUnreadable,
			"out/missing":           effect.ContainerUnreadable,
			"out-absolute":          effect.ContainerUnreadable,
			"dangling-out":          effect.ContainerUnreadable,
			"dangling-out-absolute": effect.ContainerUnreadable,
			"../back-in/dir/notes":  effect.ContainerUnreadable,
			"loop":                  effect.ContainerUnreadable,
		})
	}
}

func TestFileThatIsNotRegular(t *testing.T) {
	t.Chdir(t.TempDir())
	check(syscall.Mkfifo("fifo", 0o600))
	defer must(net.Listen("unix", "socket")).Close()
	wantFiles(t, ".", map[string]effect.Reason{"fifo": effect.EvidenceConflict, "socket": effect.EvidenceConflict, "fifo/under": effect.CompleteQueryNoMatch})
}

func TestFileThatCannotBeRead(t *testing.T) {
	root := t.TempDir()
	for _, path := range []string{"notes", "dir/notes"} {
		write(filepath.Join(root, path), content)
	}
	write(filepath.Join(root, "readable"), content)
	check(os.Chmod(filepath.Join(root, "readable"), 0o644))
	for _, path := range []string{"notes", "dir"} {
		check(os.Chmod(filepath.Join(root, path), 0))
		defer func() { check(os.Chmod(filepath.Join(root, path), 0o700)) }()
	}
	if os.Geteuid() == 0 {
		// Modes do not bind the superuser.
		check(errors.Join(os.Chmod(root, 0o755), os.Chmod(filepath.Dir(root), 0o755), syscall.Seteuid(65534)))
		defer func() { check(syscall.Seteuid(0)) }()
	}
	if _, err := os.ReadDir(root); err != nil {
		t.Skipf("the temporary directory is closed to other users: %v", err)
	}
	wantFiles(t, root, map[string]effect.Reason{
		"readable": effect.DigestMatch, "notes": effect.ContainerUnreadable, "dir/notes": effect.ContainerUnreadable, "dir/missing": effect.ContainerUnreadable,
	})
}

func TestFileReadStopsWithItsContext(t *testing.T) {
	root := t.TempDir()
	write(filepath.Join(root, "huge"), nil)
	check(os.Truncate(filepath.Join(root, "huge"), 64<<30))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := verify.File(root).Verify(ctx, effect.VerifyRequest{Target: verify.FileTarget("huge", content)}); !errors.Is(err, effect.Timeout) {
		t.Errorf("error = %v; want a timeout", err)
	}
}
