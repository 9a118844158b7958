package verify

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/canon"
)

var fileTarget = regexp.MustCompile(`^file:(.+)@(sha256:[0-9a-f]{64})$`)

// FileTarget returns the target that says "path holds content". path is relative
// to the verifier's root, and can have no whitespace.
func FileTarget(path string, content []byte) string {
	return "file:" + filepath.ToSlash(path) + "@" + canon.Digest(content)
}

// File verifies the kind file.digest, whose target is file:<path>@sha256:<hex>,
// for files under root. A missing file or another digest is absent. A path that
// leaves root, by name or by link, is unknown, as is one that is not a regular file.
func File(root string) effect.EffectVerifier {
	if abs, err := filepath.Abs(root); err == nil && root != "" {
		root = abs
	}
	info := effect.VerifierInfo{Kind: "file.digest", Version: "1.0.0", CanReportAbsent: true}
	return effect.VerifierFunc(info, func(ctx context.Context, req effect.VerifyRequest) (effect.Observation, error) {
		match := fileTarget.FindStringSubmatch(req.Target)
		if match == nil {
			return effect.Undetermined(effect.MalformedResponse, nil), nil
		}
		path, want := match[1], match[2]
		if req.Expect.Digest != "" && req.Expect.Digest != want {
			return effect.Undetermined(effect.EvidenceConflict, nil), nil
		}
		evidence := map[string]any{"path": path, "expectedDigest": want, "found": false}
		got, err := digestFile(ctx, root, filepath.FromSlash(path))
		switch {
		case errors.Is(err, errNoFile):
			return effect.NotFound(evidence), nil
		case errors.Is(err, effect.EvidenceConflict):
			return effect.Undetermined(effect.EvidenceConflict, nil), nil
		case err != nil:
			return effect.Observation{}, errors.Join(effect.ContainerUnreadable, err)
		}
		if evidence["found"], evidence["actualDigest"] = true, got; got != want {
			return effect.NotFound(evidence), nil
		}
		return effect.Found(effect.DigestMatch, evidence), nil
	})
}

var errNoFile = errors.New("no such file under the root")

func digestFile(ctx context.Context, dir, path string) (string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	// os.Root refuses what escapes, a dangling link included, with an error that
	// is not ErrNotExist. O_NONBLOCK keeps a FIFO from blocking the open.
	f, err := root.OpenFile(underRoot(dir, path), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return "", errNoFile
	case errors.Is(err, syscall.ENXIO):
		return "", effect.EvidenceConflict // a socket
	case err != nil:
		return "", err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", effect.EvidenceConflict
	}
	hash := sha256.New()
	// Closing the file is what stops a long read when the context ends.
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	if _, err := io.Copy(hash, f); err != nil {
		return "", err
	}
	return canon.FormatDigest([sha256.Size]byte(hash.Sum(nil))), nil
}

// underRoot rewrites an absolute path, or one through an absolute link, relative
// to the root: os.Root takes neither, even when they stay inside. What leaves the
// root comes back with "..", for os.Root to refuse.
func underRoot(dir, path string) string {
	full := path
	if !filepath.IsAbs(path) {
		full = dir + string(filepath.Separator) + path
	}
	realDir, dirErr := filepath.EvalSymlinks(dir)
	if realPath, err := filepath.EvalSymlinks(full); err == nil && dirErr == nil {
		dir, path = realDir, realPath
	}
	if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsAbs(path) {
		return rel
	}
	return path
}
