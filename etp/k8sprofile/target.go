package k8sprofile

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/effect-ledger/effect/etp/internal/profile"
)

// A target is k8s://<domain><path>?uid=<uid>.
type target struct {
	domain, path, uid string
	subresource       bool
}

func (t target) String() string { return "k8s://" + t.domain + t.path + "?uid=" + t.uid }

var (
	isDomain  = profile.Matching(1, 253, `^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`)
	isUID     = profile.Matching(8, 128, `^[A-Za-z0-9-]+$`)
	isAPIPath = profile.Matching(1, 4096, `^(/[A-Za-z0-9._-]+)+$`)
)

func parseTarget(text string) (t target, _ error) {
	scheme, rest, absolute := strings.Cut(text, "://")
	rest, query, _ := strings.Cut(rest, "?")
	t.domain = rest[:strings.IndexByte(rest+"/", '/')]
	t.path = rest[len(t.domain):]
	uid, named := strings.CutPrefix(query, "uid=")
	t.uid = uid

	segments := strings.Split(t.path+"/", "/")
	segments = segments[1 : len(segments)-1]
	has := func(names ...string) bool {
		return slices.ContainsFunc(segments, func(s string) bool { return slices.Contains(names, s) })
	}
	var object []string
	api := strings.HasPrefix(t.path, "/api/") || strings.HasPrefix(t.path, "/apis/") && len(segments) >= 3
	if api && segments[0] == "api" {
		object = segments[2:]
	} else if api {
		object = segments[3:]
	}
	if len(object) > 0 && object[0] == "namespaces" {
		object = object[min(2, len(object)):]
	}
	t.subresource = len(object) == 3
	return t, cmp.Or(
		p.Require(absolute && len(text) <= 4096 && !strings.ContainsAny(text, "%#") && !strings.Contains(t.domain, "@") &&
			!strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }),
			"TARGET_SYNTAX", "the target must be at most 4,096 bytes, with no space, control character, escape, user or fragment"),
		p.Require(strings.EqualFold(scheme, "k8s"), "TARGET_SCHEME", "the target's scheme must be k8s"),
		p.Require(isDomain(t.domain), "TARGET_TRUST_DOMAIN", "the trust domain must be a lowercase DNS name"),
		p.Require(named && !strings.Contains(uid, "&"), "TARGET_QUERY", "the target's query must be uid alone"),
		p.Require(isUID(uid), "TARGET_UID", "the uid must be 8 to 128 of A-Z a-z 0-9 -"),
		p.Require(scheme == "k8s" && !has(".", ".."), "TARGET_CANONICAL", "the target must have a lowercase scheme and no dot segment"),
		p.Require(isAPIPath(t.path), "TARGET_API_PATH", "each segment of the path must be of A-Z a-z 0-9 . _ -"),
		p.Require(!has("exec", "attach", "proxy", "portforward"), "TARGET_FORBIDDEN_ENDPOINT", "exec, attach, proxy and portforward cannot be patched"),
		p.Require(api, "TARGET_API_PATH", "the path must start /api/<version> or /apis/<group>/<version>"),
		p.Require(len(object) == 2 || t.subresource, "TARGET_COLLECTION", "the path must name one object, or its subresource"))
}
