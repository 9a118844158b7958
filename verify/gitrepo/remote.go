package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/gitcmd"
	"github.com/effect-ledger/effect/verify"
)

// A remote is where pushes go, as a git that reads from there must be told it.
type remote struct {
	git gitcmd.Git
	// options go before git's command, and name after it.
	options   []string
	name, url string
}

// pushedTo finds where git pushes for name. A remote may fetch from a mirror,
// which would answer for another repository.
func (v *view) pushedTo(ctx context.Context, name string) (remote, error) {
	pushURLs, err := v.git.Read(ctx, "", "remote", "get-url", "--push", "--all", "--", name)
	if err != nil {
		return remote{}, err
	}
	if strings.Count(pushURLs, "\n") != 1 {
		return remote{}, fmt.Errorf("the remote %q pushes to several URLs; give each its own remote", name)
	}
	r := remote{git: v.git, name: name, url: strings.TrimSuffix(pushURLs, "\n")}
	if fetchURL, err := v.git.Read(ctx, "", "remote", "get-url", "--", name); err != nil || fetchURL == pushURLs {
		return r, err // by name, the remote's other settings apply
	}
	// Given the URL itself, git would apply the insteadOf rule that leads to the
	// mirror. It rewrites only once, so it is given an alias. Unlike -c,
	// --config-env takes a URL that has an equals sign.
	r.name = "effect-push-url://"
	r.options = []string{"--config-env=url." + r.url + ".insteadOf=EFFECT_PUSH_ALIAS"}
	r.git.Env = append(slices.Clip(r.git.Env), "EFFECT_PUSH_ALIAS="+r.name)
	return r, nil
}

var tracedPacket = regexp.MustCompile(`(?m)^packet: .*\n?`)

// list asks for ref and what it peels to. Over HTTP git takes a blank 200, from
// any server, for a repository with no refs, so complete says that the server
// spoke git's protocol.
func (r remote) list(ctx context.Context, ref string) (refs map[string]string, complete bool, err error) {
	only, overHTTP := "--heads", strings.HasPrefix(r.url, "http://") || strings.HasPrefix(r.url, "https://")
	if strings.HasPrefix(ref, tags) {
		only = "--tags"
	}
	if overHTTP {
		r.git.Env = append(slices.Clip(r.git.Env), "GIT_TRACE_PACKET=1", "GIT_TRACE_BARE=1")
	}
	out, trace, err := r.git.Output(ctx, "", append(r.options, "ls-remote", only, "--", r.name, ref, ref+"^{}")...)
	if exit, ran := errors.AsType[*gitcmd.Error](err); ran {
		exit.Stderr = tracedPacket.ReplaceAllString(exit.Stderr, "")
	}
	return listedRefs(out), !overHTTP || tracedPacket.MatchString(trace), remoteError(err)
}

// fetchAside fetches ref's new objects into scratch, and returns a git that sees
// them beside the repository's own. The repository is left as it was.
func (v *view) fetchAside(ctx context.Context, scratch string, from remote, ref string) (gitcmd.Git, error) {
	git := from.git
	git.Env = append(slices.Clip(git.Env), "GIT_OBJECT_DIRECTORY="+scratch)
	if err := os.Mkdir(filepath.Join(scratch, "info"), 0o700); err != nil {
		return git, err
	}
	if err := os.WriteFile(filepath.Join(scratch, "info", "alternates"), []byte(v.db.Dir+"\n"), 0o600); err != nil {
		return git, err
	}
	_, err := git.Run(ctx, "", append(from.options, "fetch", "--quiet", "--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head",
		"--no-recurse-submodules", "--no-auto-gc", "--no-write-commit-graph", "--", from.name, ref)...)
	return git, remoteError(err)
}

var (
	httpStatus = regexp.MustCompile(`returned error: (\d{3})`)
	denied     = regexp.MustCompile(`Authentication failed|could not read (Username|Password)|Permission denied|Host key verification failed`)
	noRemote   = regexp.MustCompile(`(?i)repository.* not found|does not appear to be a git repository`)
)

// remoteError gives a git that failed to talk to a remote its reason.
func remoteError(err error) error {
	exit, ran := errors.AsType[*gitcmd.Error](err)
	if !ran {
		return err
	}
	reason := effect.NetworkError
	switch status := httpStatus.FindStringSubmatch(exit.Stderr); {
	case status != nil:
		code, _ := strconv.Atoi(status[1]) // three digits
		reason = verify.Reply{Status: code}.Reason()
	case denied.MatchString(exit.Stderr):
		reason = effect.AuthDenied
	case noRemote.MatchString(exit.Stderr):
		reason = effect.ContainerUnreadable
	}
	return fmt.Errorf("%w: %w", reason, err)
}
