package verify_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/effecttest"
	"github.com/effect-ledger/effect/verify"
)

var content = []byte("release notes")

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func write(path string, data []byte) {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, data, 0o600))
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func probeFile(tb testing.TB, root, target string, opts ...effect.Option) effect.Verification {
	return must(effect.Probe(tb.Context(), verify.File(root), effect.VerifyRequest{Kind: "file.digest", Target: target}, opts...))
}

// wantReason is enough to check a verdict, since each reason belongs to one result.
func wantReason(tb testing.TB, what string, got effect.Verification, want effect.Reason) {
	tb.Helper()
	if got.Reason != want {
		tb.Errorf("%s: %v, %s; want %s", what, got.Result, got.Reason, want)
	}
}

func wantFiles(tb testing.TB, root string, want map[string]effect.Reason) {
	tb.Helper()
	for path, reason := range want {
		wantReason(tb, path, probeFile(tb, root, verify.FileTarget(path, content)), reason)
	}
}

func TestFileOutcomes(t *testing.T) {
	top := t.TempDir()
	root := filepath.Join(top, "root")
	for _, path := range []string{"root/notes", "root/dir/a@b", "root/..dots", "root/100%25", "root/my notes/50% é\u00a0", "outside", "root-sibling/notes"} {
		write(filepath.Join(top, path), content)
	}
	write(filepath.Join(root, "other"), []byte("another text"))
	write(filepath.Join(root, "empty"), nil)
	wantFiles(t, root, map[string]effect.Reason{
		"notes":                       effect.DigestMatch,
		"./dir/../notes":              effect.DigestMatch,
		"../root/notes":               effect.DigestMatch,
		"dir/a@b":                     effect.DigestMatch,
		"..dots":                      effect.DigestMatch,
		"100%25":                      effect.DigestMatch,
		"my notes/50% é\u00a0":        effect.DigestMatch,
		filepath.Join(root, "notes"):  effect.DigestMatch,
		"other":                       effect.CompleteQueryNoMatch,
		"empty":                       effect.CompleteQueryNoMatch,
		"missing":                     effect.CompleteQueryNoMatch,
		"missing/deeper/notes":        effect.CompleteQueryNoMatch,
		"notes/under-a-file":          effect.CompleteQueryNoMatch,
		"my notes/missing":            effect.CompleteQueryNoMatch,
		filepath.Join(root, "gone"):   effect.CompleteQueryNoMatch,
		"../outside":                  effect.ContainerUnreadable,
		"../missing":                  effect.ContainerUnreadable,
		"missing/../../outside":       effect.ContainerUnreadable,
		"../root-sibling/notes":       effect.ContainerUnreadable,
		filepath.Join(top, "outside"): effect.ContainerUnreadable,
		"nul\x00byte":                 effect.ContainerUnreadable,
		strings.Repeat("n", 300):      effect.ContainerUnreadable,
		"dir":                         effect.EvidenceConflict,
		".":                           effect.EvidenceConflict,
	})
	wantReason(t, "an empty file", probeFile(t, root, verify.FileTarget("empty", nil)), effect.DigestMatch)
}

func TestFileWithoutAReadableRoot(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	write("notes", content)
	for _, root := range []string{"", filepath.Join(dir, "unmounted"), filepath.Join(dir, "notes")} {
		wantFiles(t, root, map[string]effect.Reason{"notes": effect.ContainerUnreadable, "missing": effect.ContainerUnreadable})
	}
}

func TestFileRootDoesNotFollowTheWorkingDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	write("notes", content)
	v := verify.File(".")
	t.Chdir(t.TempDir())
	got := must(effect.Probe(t.Context(), v, effect.VerifyRequest{Kind: "file.digest", Target: verify.FileTarget("notes", content)}))
	wantReason(t, "after a chdir", got, effect.DigestMatch)
}

func TestFileWithTwoSpellingsThatDisagree(t *testing.T) {
	root := t.TempDir()
	write(filepath.Join(root, "a b"), content)
	write(filepath.Join(root, "a%20b"), []byte("another text"))
	wantFiles(t, root, map[string]effect.Reason{"a b": effect.EvidenceConflict})
}

func TestFileIsNotTakenForOneWithTheOtherSpelling(t *testing.T) {
	encoded, plain := t.TempDir(), t.TempDir()
	write(filepath.Join(encoded, "a%20b"), content)
	write(filepath.Join(plain, "a b"), content)
	wantFiles(t, encoded, map[string]effect.Reason{"a%20b": effect.DigestMatch, "a b": effect.EvidenceConflict, "a%2520b": effect.CompleteQueryNoMatch})
	wantFiles(t, plain, map[string]effect.Reason{"a%20b": effect.CompleteQueryNoMatch, "a b": effect.DigestMatch})
}

func TestFileTargetAndExpectation(t *testing.T) {
	root := t.TempDir()
	write(filepath.Join(root, "notes"), content)
	sum := digest(content)
	for _, target := range []string{"file:notes", "file:@" + sum, "file:notes@" + strings.ToUpper(sum), "file:notes@" + sum[:70], "file:notes@" + sum + "0", "git:notes@" + sum} {
		wantReason(t, target, probeFile(t, root, target), effect.MalformedResponse)
	}
	for pinned, want := range map[string]effect.Reason{sum: effect.DigestMatch, digest(nil): effect.EvidenceConflict} {
		wantReason(t, "pinned "+pinned, probeFile(t, root, "file:notes@"+sum, effect.Expecting(effect.Expect{Digest: pinned})), want)
	}
}

func TestFileEvidence(t *testing.T) {
	root := t.TempDir()
	write(filepath.Join(root, "notes"), content)
	write(filepath.Join(root, "other"), nil)
	for path, want := range map[string]map[string]any{
		"notes":   {"found": true, "actualDigest": digest(content)},
		"other":   {"found": true, "actualDigest": digest(nil)},
		"missing": {"found": false},
	} {
		want["path"], want["expectedDigest"] = path, digest(content)
		if diff := cmp.Diff(want, probeFile(t, root, verify.FileTarget(path, content)).Evidence); diff != "" {
			t.Errorf("%s:\n%s", path, diff)
		}
	}
}

func TestFileConforms(t *testing.T) {
	root := t.TempDir()
	effecttest.CheckVerifier(t, effecttest.VerifierCase{
		Verifier: verify.File(root),
		Spec:     effect.Spec{Kind: "file.digest", Target: verify.FileTarget("dist/notes", content), Payload: content},
		Perform: func(context.Context, effect.ID) error {
			write(filepath.Join(root, "dist", "notes"), content)
			return nil
		},
		Faults: map[string]func() func(){"the root is not mounted": func() func() {
			check(os.Rename(root, root+".away"))
			return func() { check(os.Rename(root+".away", root)) }
		}},
	})
}

// zeros makes a sparse file, and returns its target.
func zeros(root string, size int64) string {
	f := must(os.Create(filepath.Join(root, "zeros")))
	defer f.Close()
	check(f.Truncate(size))
	hash := sha256.New()
	must(io.Copy(hash, f))
	return fmt.Sprintf("file:zeros@sha256:%x", hash.Sum(nil))
}

func TestFileStreamsInConstantMemory(t *testing.T) {
	root := t.TempDir()
	target := zeros(root, 128<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantReason(t, "128 MiB", probeFile(t, root, target), effect.DigestMatch)
	runtime.ReadMemStats(&after)
	allocated := after.TotalAlloc - before.TotalAlloc
	if t.Logf("allocated %d bytes", allocated); allocated > 1<<20 {
		t.Error("that is more than 1 MiB")
	}
}

// BenchmarkFile takes turns with opening the file and copying it into a hash,
// which checks nothing about its path.
func BenchmarkFile(b *testing.B) {
	for _, size := range []int64{1 << 10, 1 << 20, 1 << 30} {
		b.Run(fmt.Sprintf("bytes=%d", size), func(b *testing.B) {
			root := b.TempDir()
			v, req := verify.File(root), effect.VerifyRequest{Target: zeros(root, size)}
			b.ReportAllocs()
			compare(b, func() {
				if must(v.Verify(b.Context(), req)).Result != effect.Present {
					b.Fatal("not present")
				}
			}, func() {
				f, hash := must(os.Open(filepath.Join(root, "zeros"))), sha256.New()
				defer f.Close()
				must(io.Copy(hash, f))
				hash.Sum(nil)
			})
		})
	}
}

func compare(b *testing.B, ours, byHand func()) {
	var spent [2]time.Duration
	for b.Loop() {
		for side, fn := range []func(){ours, byHand} {
			start := time.Now()
			fn()
			spent[side] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[0])/float64(b.N), "ns/op")
	b.ReportMetric(spent[0].Seconds()/spent[1].Seconds(), "x-by-hand")
}

func FuzzFileTarget(f *testing.F) {
	for _, name := range []string{"notes", "a b", "50% off", "a%20b", "a%20b c", "\ufeffa", "a@" + digest(nil), "tab\there"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if !utf8.ValidString(name) || len(name) > 80 || !filepath.IsLocal(name) || name != filepath.Base(name) {
			t.Skip()
		}
		root, target := t.TempDir(), verify.FileTarget(name, content)
		before := probeFile(t, root, target)
		if os.WriteFile(filepath.Join(root, name), content, 0o600) != nil {
			t.Skip("not a file name here")
		}
		// A name that looks like a credential cannot be evidence.
		if before.Reason != effect.MalformedResponse {
			wantReason(t, "before", before, effect.CompleteQueryNoMatch)
			wantReason(t, "after", probeFile(t, root, target), effect.DigestMatch)
		}
	})
}
