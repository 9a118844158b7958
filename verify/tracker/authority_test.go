package tracker

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// Nothing here sends a request: locate only reads text.
var remotes = []struct {
	url   string
	forge Forge
	want  string
}{
	{"https://github.com/acme/shop.git", "", "github https://api.github.com acme/shop"},
	{"git@GitHub.com:acme/shop", "", "github https://api.github.com acme/shop"},
	{"ssh://git@ssh.github.com:443/acme/.github.git", "", "github https://api.github.com acme/.github"},
	{"acme@acme.ghe.com:acme/shop.git", "", "github https://api.acme.ghe.com acme/shop"},
	{"https://user:canary@code.example:8443/acme/shop/", GitHub, "github https://code.example:8443/api/v3 acme/shop"},
	{"https://github.com@code.example/acme/shop", GitHub, "github https://code.example/api/v3 acme/shop"},
	{"http://gitea.example:3000/git/acme/shop.git\r\n", "", "gitea http://gitea.example:3000/git/api/v1 acme/shop"},
	{"ssh://git@gitea.example:2222/srv/acme/shop.git", "", "gitea https://gitea.example/api/v1 acme/shop"},
	{"git@[2001:db8::1]:/acme/shop.git", Gitea, "gitea https://[2001:db8::1]/api/v1 acme/shop"},
	{"https://github.com.example/acme/shop", "", ""},
	{"https://code.example/gitea/shop", "", ""},
	{"https://code.example/acme/shop", "gitlab", ""},
	{"https://gitea.example/acme/%2e%2e", "", ""},
	{"https://gitea.example/acme/shop%3Fx", "", ""},
	{"https://user:can/ary@gitea.example/acme/shop", "", ""},
	{"file:///srv/acme/shop.git", Gitea, ""},
	{"C:/src/acme/shop", Gitea, ""},
	{"./a:b/c", Gitea, ""},
	{"ext::ssh host acme/shop", Gitea, ""},
}

func TestRemoteURLs(t *testing.T) {
	for _, c := range remotes {
		got := ""
		if s, err := locate(&Config{}, Tracker{Remote: c.url, Forge: c.forge}); err == nil {
			got = string(s.Forge) + " " + s.APIBase + " " + s.Repository
		}
		if got != c.want {
			t.Errorf("%q gives %q, want %q", c.url, got, c.want)
		}
	}
	s, err := locate(&Config{}, Tracker{Remote: "git@ssh.example:acme/shop.git", APIBase: "https://gitea.example/git/api/v1/"})
	if err != nil || s.Forge != Gitea || s.APIBase != "https://gitea.example/git/api/v1" || s.Repository != "acme/shop" {
		t.Errorf("an explicit APIBase gives %+v, %v", s, err)
	}
}

func FuzzRemoteURL(f *testing.F) {
	for _, c := range remotes {
		f.Add(c.url)
	}
	f.Fuzz(func(t *testing.T, address string) {
		s, err := locate(&Config{}, Tracker{Remote: address, Forge: Gitea})
		if err != nil {
			return
		}
		const tail = "/issues/1"
		u, err := url.Parse(s.APIBase + "/repos/" + s.Repository + tail)
		if err != nil || u.User != nil || !strings.HasSuffix(u.Path, "/api/v1/repos/"+s.Repository+tail) || u.JoinPath().Path != u.Path {
			t.Fatalf("%q leads to %v, %v", address, u, err)
		}
		if !strings.Contains(strings.ToLower(address), u.Hostname()) {
			t.Fatalf("%q leads to the host %q, which it does not name", address, u.Hostname())
		}
	})
}

func FuzzGHOutput(f *testing.F) {
	f.Add("HTTP/2.0 200 OK\nLink: <?page=2>; rel=\"next\"\r\nX-Total-Count: 9\r\n\r\n[]")
	f.Add("HTTP/1.1 404 Not Found\nLink: <//other.example/?page=2>; rel=next\r\nX-Hasmore: false\r\n\r\n")
	f.Fuzz(func(t *testing.T, output string) {
		resp, ok := parseGH([]byte(output))
		if !ok {
			return
		}
		c := chain{api: &url.URL{Scheme: "https", Host: "code.example"}, size: 5, total: unstated}
		more, err := c.add(resp.Header, 5, 5)
		if done := err == nil && !more; done && !saysAnything(resp.Header) {
			t.Fatalf("a full page with the headers %v ends the listing", resp.Header)
		}
	})
}

func saysAnything(h http.Header) bool {
	return h.Get("X-Total-Count") != "" || h.Get("X-Total") != "" || h.Get("X-Hasmore") != "" || h.Values("Link") != nil
}
