package etp_test

import (
	"os/exec"
	"regexp"
	"testing"
)

func TestVerifyingLinksNoDriver(t *testing.T) {
	deps := must(exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "./httpprofile", "./k8sprofile", "../adapters/tool").Output())
	if driver := regexp.MustCompile(`(?m)^(modernc\.org|github\.com/jackc)/.*`).Find(deps); driver != nil {
		t.Errorf("it links %s", driver)
	}
}
