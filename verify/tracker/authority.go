package tracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/effect-ledger/effect/internal/gitcmd"
)

// A site is a Tracker with its defaults filled in.
type site struct {
	Tracker
	cfg   *Config
	api   *url.URL
	pause *pause
	// ownsEnv says that the environment's tokens are for this host.
	ownsEnv bool
}

func (s *site) serves(forge Forge, repository string) bool {
	return s.Forge == forge && strings.EqualFold(s.Repository, repository)
}

// resolve returns the usable trackers, and what is wrong with the others.
func resolve(cfg *Config) (usable []*site, err error) {
	trackers := cfg.Trackers
	if len(trackers) == 0 {
		trackers = []Tracker{{}}
	}
	var located []*site
	var problems []error
	// lost has the forges of the trackers whose hosts are not known; "" may be either.
	var lost []Forge
	for i, t := range trackers {
		s, err := locate(cfg, t)
		if err == nil {
			// The environment has one token for each forge, which is taken to be for
			// the host of that forge's first tracker, even one that cannot be used.
			if first := slices.IndexFunc(located, func(o *site) bool { return o.Forge == s.Forge }); first >= 0 {
				s.ownsEnv = located[first].ownsEnv && sameOrigin(located[first].api, s.api)
			} else {
				s.ownsEnv = !slices.ContainsFunc(lost, func(f Forge) bool { return f == s.Forge || f != GitHub && f != Gitea })
			}
			err = s.gainAccess(located)
			located = append(located, s)
		} else {
			lost = append(lost, t.Forge)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("tracker %d: %w", i+1, err))
			continue
		}
		usable = append(usable, s)
	}
	// A target has no host, so it cannot choose between two that hold the same name.
	for _, s := range located {
		if slices.ContainsFunc(located, func(o *site) bool { return o.serves(s.Forge, s.Repository) && o.APIBase != s.APIBase }) {
			usable = slices.DeleteFunc(usable, func(o *site) bool { return o == s })
			problems = append(problems, fmt.Errorf("tracker %s: another has the same targets, %s:%s", s.APIBase, s.Forge, s.Repository))
		}
	}
	return usable, errors.Join(problems...)
}

// locate works out the forge, the API and the repository. It assumes no host.
func locate(cfg *Config, t Tracker) (*site, error) {
	var from remote
	if t.Remote != "" || t.Repository == "" {
		address, err := remoteURL(cfg.Dir, cmp.Or(t.Remote, "origin"))
		if err == nil {
			from, err = parseRemote(address)
		}
		if err != nil {
			return nil, err
		}
	}
	t.Repository, t.Forge = cmp.Or(t.Repository, from.repository), cmp.Or(t.Forge, from.forge())
	t.ForbidActors = slices.Clone(t.ForbidActors)
	if t.APIBase == "" && from.host == "" {
		return nil, errors.New("set APIBase or Remote beside Repository")
	}
	t.APIBase = strings.TrimRight(cmp.Or(t.APIBase, from.apiBase(t.Forge)), "/")
	api, err := url.Parse(t.APIBase)
	if err != nil || api.Scheme != "https" && api.Scheme != "http" || !isHost(api.Hostname()) || api.User != nil || strings.ContainsAny(t.APIBase, "?#") {
		return nil, errors.New("APIBase must be an http or https URL with no credentials and no query")
	}
	switch t.Forge = cmp.Or(t.Forge, remote{host: strings.TrimPrefix(api.Hostname(), "api.")}.forge()); {
	case t.Forge != GitHub && t.Forge != Gitea:
		return nil, fmt.Errorf("set Forge to github or gitea for %s", api.Hostname())
	case !isRepository(t.Repository):
		return nil, errors.New("the repository must be owner/repo")
	}
	return &site{Tracker: t, cfg: cfg, api: api, pause: &pause{}}, nil
}

func remoteURL(dir, name string) (string, error) {
	if strings.Contains(name, ":") {
		return name, nil
	}
	at, err := gitcmd.Locate(dir)
	if err != nil {
		return "", err
	}
	settings, err := at.Settings(context.Background(), "")
	if err != nil {
		return "", err
	}
	// git fetches from the first.
	if urls := settings["remote."+name+".url"]; len(urls) > 0 {
		return urls[0], nil
	}
	return "", fmt.Errorf("%s has no remote %q", at.Top, name)
}

// gainAccess picks the token, or else gh.
func (s *site) gainAccess(earlier []*site) error {
	variable := strings.ToUpper(string(s.Forge)) + "_TOKEN"
	s.Token = trimToken(s.Token)
	hint := "set Token"
	if s.ownsEnv {
		s.Token = cmp.Or(s.Token, trimToken(os.Getenv("AIWG_"+variable)), trimToken(os.Getenv(variable)))
		hint += " or " + variable
	}
	for _, o := range earlier {
		if o.Token == s.Token && sameOrigin(o.api, s.api) {
			s.pause = o.pause // they share one rate limit
		}
	}
	switch {
	case s.Token != "":
		return nil
	case s.Forge == GitHub:
		if _, err := exec.LookPath(cmp.Or(s.cfg.GH, "gh")); err == nil {
			return nil
		}
		hint += ", or install gh"
	}
	return fmt.Errorf("no access to %s: %s", s.api.Host, hint)
}

// trimToken drops what a token picks up from the file that it was saved in.
func trimToken(token string) string { return strings.Trim(token, "\uFEFF \t\r\n") }

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }

// A remote is what a git remote's URL says about its forge.
type remote struct {
	host string
	// web is where the forge's pages start: scheme, host, port and any sub-path.
	web        string
	repository string
}

var (
	scpLike = regexp.MustCompile(`^(?:[^/]*@)?(\[[^/\]]+\]|[^/:]{2,}):(.*)$`)
	isHost  = regexp.MustCompile(`^(?:\w[\w.-]*|[0-9a-fA-F]*:[0-9a-fA-F:.]+)$`).MatchString
	// A segment of dots alone would climb out of the API's path.
	isSegment = regexp.MustCompile(`^\.*[\w~-][\w.~-]*$`).MatchString
)

func isRepository(name string) bool {
	owner, repo, _ := strings.Cut(name, "/")
	return isSegment(owner) && isSegment(repo)
}

// parseRemote reads scheme://[user@]host[:port]/path and [user@]host:path. Its
// error does not quote the address, which may hold a password.
func parseRemote(address string) (remote, error) {
	invalid := errors.New("the remote's URL must be an HTTP, SSH or git one that ends in owner/repo")
	address = strings.TrimSpace(address)
	if m := scpLike.FindStringSubmatch(address); m != nil && !strings.Contains(address, "://") {
		address = "ssh://" + m[1] + "/" + m[2]
	}
	u, err := url.Parse(address)
	if err != nil || !isHost(u.Hostname()) {
		return remote{}, invalid
	}
	path := strings.FieldsFunc(strings.TrimSuffix(strings.TrimRight(u.Path, "/"), ".git"), func(r rune) bool { return r == '/' })
	if len(path) < 2 || slices.ContainsFunc(path, func(s string) bool { return !isSegment(s) }) {
		return remote{}, invalid
	}
	prefix, host := path[:len(path)-2], strings.ToLower(u.Host)
	r := remote{host: strings.ToLower(u.Hostname()), repository: strings.Join(path[len(prefix):], "/")}
	switch u.Scheme {
	case "http", "https":
		r.web = strings.Join(append([]string{u.Scheme + "://" + host}, prefix...), "/")
	case "ssh", "git", "git+ssh", "ssh+git":
		// The port and the path are the SSH server's, and say nothing of the web's.
		r.web = "https://" + strings.TrimSuffix(host, ":"+u.Port())
	default:
		return remote{}, invalid
	}
	return r, nil
}

func (r remote) isGitHubCom() bool {
	return slices.Contains([]string{"github.com", "www.github.com", "ssh.github.com"}, r.host)
}

func (r remote) forge() Forge {
	switch {
	case r.isGitHubCom(), strings.HasSuffix(r.host, ".ghe.com"):
		return GitHub
	case strings.Contains(r.host, "gitea"):
		return Gitea
	}
	return ""
}

func (r remote) apiBase(forge Forge) string {
	switch {
	case forge != GitHub:
		return r.web + "/api/v1"
	case r.isGitHubCom():
		return "https://api.github.com"
	case strings.HasSuffix(r.host, ".ghe.com"):
		return "https://api." + r.host
	}
	return r.web + "/api/v3"
}
