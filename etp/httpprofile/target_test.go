package httpprofile

import (
	"net/url"
	"testing"
)

// FuzzTarget requires that net/http sends a target that passes exactly as it is
// written, to the origin that was checked.
func FuzzTarget(f *testing.F) {
	for target, valid := range map[string]bool{
		"https://api.example.com/v1/a%2Fb?a=1&b=2": true, "https://[2001:db8::1]:8443/": true, "https://192.0.2.1/": true,
		"https://API.example.com/": false, "https://api.example.com:443/": false, "https://api.example.com:/": false, "https://api.example.com/a/.": false,
		"https://0xc0.0.2.1/": false, "https://3221225985/": false, "https://api.example.com\\.other.example/": false, "https://api.example.com/?": false,
	} {
		if _, err := parseTarget(target); (err == nil) != valid {
			f.Errorf("%s: %v", target, err)
		}
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		origin, err := parseTarget(target)
		if err != nil {
			return
		}
		if u, err := url.Parse(target); err != nil || "https://"+u.Host != origin || origin+u.RequestURI() != target {
			t.Fatalf("%q is sent as %v, %v", target, u, err)
		}
	})
}
