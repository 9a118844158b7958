package gitrepo

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/gitodb"
)

// An object is a git object. Only a commit or a tag has text: header lines, an
// empty line and a message.
type object struct {
	id   string
	kind plumbing.ObjectType
	text string
}

func (o object) message() string {
	_, message, _ := strings.Cut(o.text, "\n\n")
	return message
}

// headers returns the first line of each header with that name.
func (o object) headers(name string) (values []string) {
	for line := range strings.SplitSeq(o.text, "\n") {
		if line == "" {
			break
		}
		if key, value, _ := strings.Cut(line, " "); key == name {
			values = append(values, value)
		}
	}
	return values
}

// read returns the object, or [gitodb.ErrMissing], which proves nothing.
func (v *view) read(ctx context.Context, id string) (object, error) {
	if !v.isID(id) {
		return object{}, errors.New("a ref or an object names something that is not an object ID")
	}
	if v.native {
		o, err := v.db.Read(plumbing.NewHash(id))
		if !errors.Is(err, gitodb.ErrMissing) || !v.has("objects/info/alternates") {
			return object{id, o.Type, string(o.Data)}, err
		}
	}
	out, err := v.git.Read(ctx, id+"\n", "cat-file", "--batch=%(objectname) %(objecttype)")
	header, text, _ := strings.Cut(out, "\n")
	switch {
	case header == id+" missing", err != nil && v.partial(): // git complains that it may not fetch
		return object{}, fmt.Errorf("object %s: %w", id, gitodb.ErrMissing)
	case err != nil:
		return object{}, err
	}
	kind, err := plumbing.ParseObjectType(strings.TrimPrefix(header, id+" "))
	return object{id, kind, strings.TrimSuffix(text, "\n")}, err
}

// lookUp is read whose "not found" can be believed of everything on this disk.
// complete then says that the repository is no shallow or partial clone.
func (v *view) lookUp(ctx context.Context, id string) (o object, found, complete bool, err error) {
	// A repack moves objects from file to file while they are being looked for.
	for range 3 {
		before, err := gitodb.PackFiles(v.db.Dir)
		if err != nil {
			return o, false, false, err
		}
		v.db.Close()
		if o, err = v.read(ctx, id); !errors.Is(err, gitodb.ErrMissing) {
			return o, err == nil, true, err
		}
		raw, _ := hex.DecodeString(id) // read has checked it
		promisor, err := gitodb.Audit(v.db.Dir, raw)
		if err == nil {
			err = v.checkHead(ctx)
		}
		if after, listErr := gitodb.PackFiles(v.db.Dir); listErr == nil && slices.Equal(before, after) {
			return o, false, !promisor && !v.partial() && !v.shallow(), err
		}
	}
	return o, false, false, fmt.Errorf("%w: the repository is being repacked", effect.ConsistencyLag)
}

// checkHead notices a repository that lost a pack together with its index.
func (v *view) checkHead(ctx context.Context) error {
	head, err := v.ref(ctx, "HEAD")
	if err == nil && head != "" {
		_, err = v.read(ctx, head)
	}
	return err
}

// peel follows tags, which may nest, to the object that is not one.
func (v *view) peel(ctx context.Context, o object) (_ object, err error) {
	for err == nil && o.kind == plumbing.TagObject {
		o, err = v.read(ctx, strings.Join(o.headers("object"), ""))
	}
	return o, err
}
