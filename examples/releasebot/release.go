package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/marker"
	"github.com/effect-ledger/effect/adapters/trailer"
	"github.com/effect-ledger/effect/verify/gitrepo"
	"github.com/effect-ledger/effect/verify/tracker"
)

type bot struct {
	ledger *effect.Ledger
	repo   *gitrepo.Repo
	forge  tracker.Tracker
	client *http.Client

	branch, version string
	pr              int
	settle          time.Duration
}

func (b *bot) release(ctx context.Context) error {
	// The version is what makes a retry the same effect, and the next release another.
	why := map[string]any{"release": b.version}
	// A step that was cut off runs again only once its target has shown, after
	// the settling time, that it did not happen.
	replay := effect.ReplayIfAbsent(b.settle)
	title, tagName := "Release "+b.version, "v"+b.version

	if err := os.WriteFile(filepath.Join(b.repo.Dir, "VERSION"), []byte(b.version+"\n"), 0o644); err != nil {
		return err
	}
	commit, _, err := b.repo.Commit(ctx, b.ledger, gitrepo.Commit{Branch: b.branch, Message: title, Paths: []string{"VERSION"}, Context: why}, replay)
	if err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	tag, _, err := b.repo.Tag(ctx, b.ledger, gitrepo.Tag{Name: tagName, Object: commit, Message: title}, replay)
	if err != nil {
		return fmt.Errorf("tag: %w", err)
	}
	for _, push := range []gitrepo.Push{
		{Remote: "origin", Ref: "refs/heads/" + b.branch, Object: commit},
		{Remote: "origin", Ref: "refs/tags/" + tagName, Object: tag},
	} {
		if _, err := b.repo.Push(ctx, b.ledger, push, replay); err != nil {
			return fmt.Errorf("push: %w", err)
		}
	}

	pr := fmt.Sprintf("gitea:%s#%d", b.forge.Repository, b.pr)
	text := fmt.Sprintf("Tagged %s as %s.", commit, tagName)
	_, err = b.ledger.Do(ctx, effect.Spec{Kind: tracker.KindComment, Target: pr, Context: why, Payload: []byte(text)},
		func(ctx context.Context, id effect.ID) error {
			return b.post(ctx, "issues/%d/comments", map[string]string{"body": marker.Add(text, id)})
		}, replay)
	if err != nil {
		return fmt.Errorf("comment: %w", err)
	}
	_, err = b.ledger.Do(ctx, effect.Spec{Kind: tracker.KindPRMerged, Target: pr, Context: why, Payload: []byte(commit)},
		func(ctx context.Context, id effect.ID) error {
			_, body, _ := strings.Cut(trailer.Add(title, id), "\n\n")
			return b.post(ctx, "pulls/%d/merge", map[string]string{
				"Do": "merge", "MergeTitleField": title, "MergeMessageField": body,
				"head_commit_id": commit, // merges nothing that was pushed after the tag
			})
		}, replay)
	if err != nil {
		return fmt.Errorf("merge: %w", err)
	}
	fmt.Println("released", tagName, commit)
	return nil
}

// post sends one request about the pull request, whose number goes into path.
func (b *bot) post(ctx context.Context, path string, fields map[string]string) error {
	body, err := json.Marshal(fields)
	if err != nil {
		return effect.NotApplied(err)
	}
	url := strings.TrimRight(b.forge.APIBase, "/") + "/repos/" + b.forge.Repository + "/" + fmt.Sprintf(path, b.pr)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return effect.NotApplied(err)
	}
	req.Header.Set("Authorization", "token "+b.forge.Token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := b.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch err := statusError(resp.StatusCode); resp.StatusCode {
	case http.StatusOK, http.StatusCreated:
		return nil
	case http.StatusUnauthorized, http.StatusTooManyRequests:
		return effect.NotApplied(err)
	default:
		// The verifier decides. A 500 may have posted, and Gitea says 405 both of a
		// pull request that is not ready and of one that is merged already.
		return err
	}
}

type statusError int

func (e statusError) Error() string { return fmt.Sprintf("Gitea answered with status %d", int(e)) }

// SafeMessage lets the ledger's errors quote this one.
func (e statusError) SafeMessage() string { return e.Error() }
