package k8sprofile_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/internal/etptest"
	"github.com/effect-ledger/effect/etp/k8sprofile"
)

const vectors = "kubernetes-json-patch-0.1"

func TestVectors(t *testing.T) { etptest.Vectors(t, vectors, 28, k8sprofile.Validate) }

func TestRefusesWhatSchemasRefuse(t *testing.T) {
	etptest.RefusesWhatSchemasRefuse(t, vectors, k8sprofile.Validate)
}

// A wire counts patches, and lets a test act on either side of one.
type wire struct {
	base          http.RoundTripper
	patches       int
	before, after func() error
}

func (w *wire) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodPatch {
		return w.base.RoundTrip(req)
	}
	if w.patches++; w.before != nil {
		if err := w.before(); err != nil {
			return nil, err
		}
	}
	resp, err := w.base.RoundTrip(req)
	if err == nil && w.after != nil {
		resp.Body.Close()
		return nil, w.after()
	}
	return resp, err
}

const (
	deployments = "/apis/apps/v1/namespaces/default/deployments"
	deployment  = `{"metadata":{"name":%q},"spec":{"replicas":1,"selector":{"matchLabels":{"app":"a"}},
		"template":{"metadata":{"labels":{"app":"a"}},"spec":{"containers":[{"name":"a","image":"a:1"}]}}}}`
)

// A scene is one new deployment in the real cluster.
type scene struct {
	*testing.T
	wire
	admin *k8sprofile.Cluster
	agent k8sprofile.Cluster
	gate  *etp.Gate
	path  string
}

func (s *scene) scale(replicas int) k8sprofile.Patch {
	return s.patch(k8sprofile.Operation{Op: "replace", Path: "/spec/replicas", Value: replicas})
}

func (s *scene) patch(ops ...k8sprofile.Operation) k8sprofile.Patch {
	return k8sprofile.Patch{Key: fmt.Sprint(s.path, ops), Path: s.path, Operations: ops}
}

func (s *scene) theyScale(replicas int) error {
	_, err := call(s.admin, http.MethodPatch, s.path, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
	return err
}

// is requires a patch's state, the patches sent so far, and the replicas in the cluster.
func (s *scene) is(p k8sprofile.Patch, state etp.State, patches int, replicas float64) (etp.Result, error) {
	s.Helper()
	res, err := s.gate.Do(s.Context(), etptest.Task, s.agent.Action(p))
	got := etptest.Must(call(s.admin, http.MethodGet, s.path, ""))["spec"].(map[string]any)["replicas"]
	if res.State != state || s.patches != patches || got != replicas {
		status, _ := errors.AsType[*etp.StatusError](err)
		s.Fatalf("%q after %d patches, with %v replicas (%v, %s); want %q, %d, %v", res.State, s.patches, got, err, status, state, patches, replicas)
	}
	return res, err
}

func (s *scene) expect(p k8sprofile.Patch, state etp.State, patches int, replicas float64) etp.Result {
	s.Helper()
	res, _ := s.is(p, state, patches, replicas)
	return res
}

func TestRealAPIServer(t *testing.T) {
	admin := startCluster(t)
	var cfg etp.Config
	gate := etptest.New(t, &cfg)
	lost := func() error { return io.ErrUnexpectedEOF }
	fits := func(s *scene, res etp.Result, documents int) {
		if n := etptest.FitsSchemas(s.T, vectors, etptest.Must(cfg.Store.Lookup(s.Context(), res.ProposalID))); n != documents {
			s.Errorf("%d documents, want %d", n, documents)
		}
	}
	for name, test := range map[string]func(*scene){
		"repeat": func(s *scene) {
			s.expect(s.scale(3), etp.Succeeded, 1, 3)
			etptest.OK(s, s.theyScale(5))
			res := s.expect(s.scale(3), etp.Succeeded, 1, 5)
			var patched k8sprofile.Patched
			if etptest.OK(s, res.Decode(&patched)); patched.ResourceVersion == "" || !res.Receipt.Verified {
				s.Errorf("%+v", res)
			}
			s.expect(s.scale(0), etp.Succeeded, 2, 0)
			fits(s, res, 6)
		},
		"defaults": func(s *scene) {
			const containers = "/spec/template/spec/containers"
			s.expect(s.patch(
				k8sprofile.Operation{Op: "add", Path: "/metadata/annotations/example.com~1why", Value: "<ticket>"},
				k8sprofile.Operation{Op: "replace", Path: containers + "/0/image", Value: "a:2"},
				k8sprofile.Operation{Op: "add", Path: containers + "/0", Value: map[string]any{"name": "b", "image": "b:1"}},
				k8sprofile.Operation{Op: "add", Path: "/spec/paused", Value: false},
				k8sprofile.Operation{Op: "remove", Path: "/spec/revisionHistoryLimit"},
			), etp.Succeeded, 1, 1)
			s.expect(s.patch(k8sprofile.Operation{Op: "remove", Path: "/metadata/annotations"}), etp.Succeeded, 2, 1)
			limit := s.patch(k8sprofile.Operation{Op: "add", Path: containers + "/0/resources/limits", Value: map[string]any{"cpu": "1000m"}})
			limit.Expect = map[string]any{containers + "/0/resources/limits/cpu": "1", "/spec/paused": nil}
			s.expect(limit, etp.Succeeded, 3, 1)
		},
		"subresource": func(s *scene) {
			p := s.scale(4)
			p.Path += "/scale"
			s.expect(p, etp.Succeeded, 1, 4)
		},
		"changed-before-claim": func(s *scene) {
			etptest.Must(gate.Propose(s.Context(), etptest.Task, s.agent.Action(s.scale(3))))
			etptest.OK(s, s.theyScale(5))
			_, err := s.is(s.scale(3), etp.Withdrawn, 0, 5)
			etptest.Refused(s, err, etp.ErrDenied, "stale_pre_state")
			old := s.scale(2)
			old.ResourceVersion = "1"
			_, err = s.is(old, "", 0, 5)
			etptest.Refused(s, err, etp.ErrDenied, "stale_pre_state")
		},
		"changed-after-marker": func(s *scene) {
			s.before = func() error { return s.theyScale(5) }
			res, err := s.is(s.scale(3), etp.Failed, 1, 5)
			etptest.Refused(s, err, effect.ErrFailed, "failed")
			fits(s, res, 6)
		},
		"replaced-after-marker": func(s *scene) {
			s.before = func() error {
				etptest.Must(call(admin, http.MethodDelete, s.path, ""))
				_, err := call(admin, http.MethodPost, deployments, fmt.Sprintf(deployment, "replaced-after-marker"))
				return err
			}
			s.expect(s.scale(3), etp.Failed, 1, 1)
		},
		"invalid": func(s *scene) {
			s.expect(s.scale(-1), etp.Failed, 1, 1)
			s.expect(s.patch(k8sprofile.Operation{Op: "add", Path: "/spec/replikas", Value: 3}), etp.Failed, 2, 1)
			collection := s.scale(3)
			collection.Path = deployments
			_, err := s.is(collection, "", 2, 1)
			etptest.Refused(s, err, effect.ErrInvalid, "K8S_TARGET_COLLECTION")
		},
		"answer-lost": func(s *scene) {
			s.after = lost
			s.expect(s.scale(3), etp.EffectConfirmed, 1, 3)
			fits(s, s.expect(s.scale(3), etp.EffectConfirmed, 1, 3), 7)
			s.after = func() error { return errors.Join(lost(), s.theyScale(5)) }
			s.expect(s.scale(4), etp.PartialEffect, 2, 5)
		},
		"request-lost": func(s *scene) {
			s.before = lost
			s.expect(s.scale(3), etp.StillUnknown, 1, 1)
			etptest.OK(s, s.theyScale(3))
			s.expect(s.scale(3), etp.StillUnknown, 1, 3)
		},
	} {
		t.Run(name, func(t *testing.T) {
			etptest.Must(call(admin, http.MethodPost, deployments, fmt.Sprintf(deployment, name)))
			s := &scene{T: t, wire: wire{base: admin.Transport}, admin: admin, agent: *admin, gate: gate, path: deployments + "/" + name}
			s.agent.Transport = &s.wire
			test(s)
		})
	}
}

func TestServerURLHoldsNoCredentials(t *testing.T) {
	c := &k8sprofile.Cluster{TrustDomain: "prod.example.com", Server: "https://admin:secret@127.0.0.1:6443"}
	etptest.Refused(t, c.Validate(etp.Effect{}), effect.ErrInvalid, "invalid_config")
}
