package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/effect-ledger/effect"
)

var large = flag.Int("large", 20_000, "effects in the large ledger of BenchmarkCommand")

// BenchmarkCommand times each command as a whole process. x-empty is its time
// over that of an empty Go program, which is run in between. In a command line
// %d is a number that is new each time.
func BenchmarkCommand(b *testing.B) {
	empty := emptyProgram(b)
	const (
		known = " --kind x.a.b --target x-a:1"
		fresh = " --kind x.a.b --target x-a:new/%d --payload-file payload"
		file  = " --kind file.digest --target file:payload@sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	)
	for _, size := range []int{100, *large} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			dir, serial := seeded(b, size), 0
			for _, c := range []struct{ name, before, line string }{
				{"version", "", "version"},
				{"id", "", "id" + known},
				{"kinds", "", "kinds"},
				{"keys", "", "keys"},
				{"probe", "", "probe" + file},
				{"lookup", "", "lookup" + known},
				{"export", "", "export" + known},
				{"list-open", "", "list --open"},
				{"recover-lock", "", "recover-lock"},
				{"list", "", "list"},
				{"verify", "", "verify"},
				{"report", "", "report"},
				{"purge-dry-run", "", "purge --older-than 1ms --dry-run"},
				{"recover", "", "recover"},
				{"run", "", "run --acknowledged" + fresh + " -- " + empty},
				{"run-replay", "", "run --acknowledged --payload-file payload" + known + " -- " + empty},
				{"record", "", "record --payload-file payload --cycle %d" + file},
				{"reconcile", "intent --payload-file payload --cycle %d" + file, "reconcile --cycle %d" + file},
				{"fail", "intent" + fresh, "fail --reason target-rejected --kind x.a.b --target x-a:new/%d"},
				{"resolve", "intent" + fresh, "resolve --as done --by on-call --reason checked %s"},
				{"intent", "", "intent" + fresh},
				{"checkpoint", "checkpoint --sink-dir sink", "checkpoint --sink-dir sink"},
				{"keys-rotate", "", "keys rotate"},
				{"repair", "", "repair"},
			} {
				b.Run(c.name, func(b *testing.B) {
					var ours, floor, cpu time.Duration
					for b.Loop() {
						serial++
						line := strings.ReplaceAll(c.line, "%d", fmt.Sprint(serial))
						if c.before != "" {
							out, _ := run(b, dir, strings.Fields(strings.ReplaceAll(c.before, "%d", fmt.Sprint(serial))+" --format text")...)
							line = strings.Replace(line, "%s", strings.Fields(out)[2], 1)
						}
						cmd := command(dir, strings.Fields(line)...)
						ours += timed(b, cmd)
						cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
						floor += timed(b, exec.Command(empty))
					}
					b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
					b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
					b.ReportMetric(float64(ours)/float64(floor), "x-empty")
				})
			}
		})
	}
}

// timed allows exit code 4, which recover gives while effects stay open.
func timed(b *testing.B, cmd *exec.Cmd) time.Duration {
	start := time.Now()
	if err := cmd.Run(); err != nil && (cmd.ProcessState.ExitCode() != 4 || cmd.Args[1] != "recover") {
		b.Fatalf("%v: %v", cmd, err)
	}
	return time.Since(start)
}

func emptyProgram(b *testing.B) string {
	dir := b.TempDir()
	build := exec.Command("go", "build", "-o", "empty.exe", "empty.go")
	build.Dir = dir
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "empty.go"), []byte("package main\nfunc main() {}\n"), 0o600), build.Run()); err != nil {
		b.Fatal(err)
	}
	return filepath.Join(dir, "empty.exe")
}

// seeded returns a project with that many effects, of which ten are open.
func seeded(b *testing.B, effects int) string {
	dir, ctx := project(b), context.Background()
	l, err := effect.Open(filepath.Join(dir, ".aiwg"), effect.Config{
		Scope: effect.Scope{Project: "bench"}, Key: effect.KeyFile(filepath.Join(dir, "key")), Create: true,
		Verifiers: []effect.EffectVerifier{effect.Acknowledged("x.a.b")},
	})
	if err != nil {
		b.Fatal(err)
	}
	var group errgroup.Group
	group.SetLimit(64)
	for i := range effects {
		group.Go(func() (err error) {
			spec := effect.Spec{Kind: "x.a.b", Target: fmt.Sprint("x-a:", i), Payload: []byte{}}
			if i >= effects-10 {
				_, _, err = l.Intent(ctx, spec)
			} else {
				_, err = l.Do(ctx, spec, func(context.Context, effect.ID) error { return nil })
			}
			return err
		})
	}
	if err := errors.Join(
		group.Wait(), l.Close(), os.Mkdir(filepath.Join(dir, "sink"), 0o700), os.WriteFile(filepath.Join(dir, "payload"), nil, 0o600),
	); err != nil {
		b.Fatal(err)
	}
	return dir
}
