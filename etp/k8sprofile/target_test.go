package k8sprofile

import (
	"net/url"
	"path"
	"testing"
)

// FuzzTarget requires that a target which passes has one spelling, and a path that
// no server would read as another.
func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"/api/v1/nodes/a", "/apis/apps/v1/namespaces/a/deployments/b/scale", "/api/v1/namespaces/a", "/api/v1/../a", "/api/", "/apis/a", ""} {
		f.Add("k8s://prod.example.com" + seed + "?uid=11111111-2222")
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseTarget(text)
		if err != nil {
			return
		}
		if u, err := url.Parse(text); err != nil || got.String() != text || u.Host != got.domain || u.EscapedPath() != path.Clean(got.path) {
			t.Fatalf("%q is read as %+v", text, got)
		}
	})
}

func FuzzObject(f *testing.F) {
	f.Add([]byte(`{"metadata":{"uid":"u","resourceVersion":"1"},"a/b":[1.5,{"c":null}]}`), "/a~1b/1/c")
	f.Add([]byte(`null`), "/")
	f.Fuzz(func(t *testing.T, data []byte, pointer string) {
		if o, err := parseObject(data); err == nil {
			o.look(pointer)
			if exists, digest := o.look(uidPath); !exists || digest != valueDigest(o.uid) {
				t.Fatalf("%s has no uid", data)
			}
		}
	})
}
