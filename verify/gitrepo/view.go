package gitrepo

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/effect-ledger/effect/internal/gitcmd"
	"github.com/effect-ledger/effect/internal/gitodb"
)

// A view is a repository, opened for one question.
type view struct {
	gitcmd.Location
	repo     *Repo
	git      gitcmd.Git
	settings gitcmd.Settings
	db       gitodb.DB
	idSize   int
	// native says that no extension changes how objects and refs are stored.
	native bool
}

// harmless are the extensions that leave objects and refs as they always were.
var harmless = []string{"noop", "noop-v1", "partialclone", "preciousobjects", "worktreeconfig", "relativeworktrees"}

func (r *Repo) open(ctx context.Context) (*view, error) {
	at, err := gitcmd.Locate(r.Dir)
	if err != nil {
		return nil, err
	}
	v := &view{Location: at, repo: r, git: at.Git(r.Git), idSize: sha1.Size}
	v.db.Dir = filepath.Join(at.CommonDir, "objects")
	if v.settings, err = at.Settings(ctx, r.Git); err != nil {
		return nil, err
	}
	v.native = slices.Contains([]string{"0", "1"}, v.settings.Last("core.repositoryformatversion"))
	for name := range v.settings {
		if extension, ok := strings.CutPrefix(name, "extensions."); ok && !slices.Contains(harmless, extension) {
			value := v.settings.Last(name)
			v.native = v.native && (extension == "objectformat" && value == "sha1" || extension == "refstorage" && value == "files")
		}
	}
	if v.settings.Last("extensions.objectformat") == "sha256" {
		v.idSize = sha256.Size
	}
	return v, nil
}

func (v *view) close() { v.db.Close() }

// isID reports whether id is a full ID in this repository. To one of the other
// format it would be an abbreviation, or have its end cut off.
func (v *view) isID(id string) bool { return len(id) == 2*v.idSize && gitcmd.IsObjectID(id) }

// has reports whether the repository has that file. One that cannot be looked at counts.
func (v *view) has(name string) bool {
	_, err := os.Lstat(filepath.Join(v.CommonDir, filepath.FromSlash(name)))
	return !errors.Is(err, fs.ErrNotExist)
}

func (v *view) shallow() bool { return v.has("shallow") }

func (v *view) partial() bool {
	return v.settings["extensions.partialclone"] != nil ||
		v.anyRemote("promisor", func(value string) bool { return value != "false" })
}

func (v *view) tagless() bool {
	return v.anyRemote("tagopt", func(value string) bool { return value == "--no-tags" })
}

func (v *view) anyRemote(key string, match func(value string) bool) bool {
	for name := range v.settings {
		if strings.HasPrefix(name, "remote.") && strings.HasSuffix(name, "."+key) && match(v.settings.Last(name)) {
			return true
		}
	}
	return false
}

// exited reports that git failed and has ended, so its refs say for good what it
// did. A program that was stopped may be a launcher, whose git is still at work.
func exited(err error) bool {
	_, ok := errors.AsType[*gitcmd.Error](err)
	return ok
}

// write runs a git command that changes the repository. By default git syncs
// neither loose objects nor refs, so a power loss could undo a completed effect.
func (v *view) write(ctx context.Context, stdin string, args ...string) (string, error) {
	return v.git.Run(ctx, stdin, append([]string{"-c", "core.fsync=committed,reference"}, args...)...)
}
