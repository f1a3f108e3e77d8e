package installers

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const (
	shortestSecret = 26
	mostDisks      = 512
)

var steps = []protocol.InstallStep{
	"", protocol.StepChoosingDisk, protocol.StepErasing, protocol.StepWriting, protocol.StepConfiguring, protocol.StepEntering, protocol.StepSwitchingOff,
}

// Report serves protocol.InstallerPath. Its answer comes from the store's head, since an installer writes to disks on the strength of it.
func (s *Server) Report(r *http.Request, report protocol.InstallerReport) (plan protocol.InstallerPlan, err error) {
	if len(report.Secret) < shortestSecret || !slices.Contains(steps, report.Step) || len(report.Erased) > mostDisks || !isBounded(report.Uplink) {
		return plan, route.Errorf(http.StatusBadRequest, "this is not an installer's report")
	}
	bound(&report)
	err = s.records.Update(r.Context(), func(tx *store.Tx) (err error) {
		if boundTo(tx, report.Secret) == nil {
			err = meet(tx, report)
		} else {
			err = s.hear(tx, report)
		}
		plan.Order = s.orderFor(tx, report.Secret)
		return err
	})
	plan.Now = time.Now()
	return plan, err
}

func isBounded(uplink protocol.Uplink) bool {
	encoded, err := json.Marshal(uplink)
	return err == nil && len(encoded) <= 4<<10
}

func bound(report *protocol.InstallerReport) {
	cut := func(text string, most int) string { return strings.ToValidUTF8(text[:min(len(text), most)], "") }
	report.MAC, report.Detail, report.Percent = api.CanonicalMAC(report.MAC), cut(report.Detail, 200), min(max(report.Percent, 0), 100)
	report.Failure, report.Log = cut(report.Failure, 1500), strings.ToValidUTF8(report.Log[max(len(report.Log)-1500, 0):], "")
	if report.Facts != nil {
		report.Facts = new(fleet.BoundFacts(*report.Facts))
	}
	if report.Target != nil {
		report.Target.Disk = cut(report.Target.Disk, 256)
	}
	for i, disk := range report.Erased {
		report.Erased[i] = api.ErasedDisk{Serial: cut(disk.Serial, 128), Method: api.EraseMethod(cut(string(disk.Method), 32))}
	}
}

// hear stores what the installer of a running attempt says, if that is new or the last was stored a while ago.
func (s *Server) hear(tx *store.Tx, report protocol.InstallerReport) error {
	stored := boundTo(tx, report.Secret)
	if stored.Discovered && report.Facts != nil && !equality.Semantic.DeepEqual(stored.Facts, report.Facts) {
		return discover(tx, report)
	}
	if !stored.IsUnderWay() || stored.Order.Attempt.Stage != record.StageRunning || isHeld(tx, stored.Name) {
		return nil
	}
	install, host, now := record.EditInstall(tx, stored.Name), record.Hosts.Get(tx, stored.Name), time.Now()
	attempt := &install.Order.Attempt
	var err error
	switch {
	case attempt.Contested:
		err = install.FailContested(tx, host)
	case report.Order != attempt.ID || slices.Index(steps, report.Step) < slices.Index(steps, attempt.Step):
		return nil
	case report.Failure != "":
		// A disk that could not be erased may still hold the last tenant's data.
		install.Order.Quarantined = report.Step == protocol.StepErasing
		err = install.Fail(tx, host, failureOf(install, report))
	case report.Step != attempt.Step:
		attempt.Step, attempt.Since, attempt.Moved = report.Step, now, now
		err = s.beginStep(tx, install, host, report)
	case now.Sub(attempt.Heard) < record.InstallerSilence(s.bootTimeout)/8:
		return nil
	case report.Percent != attempt.Percent:
		attempt.Moved = now
	}
	attempt.Heard, attempt.Detail, attempt.Percent = now, report.Detail, report.Percent
	return cmp.Or(err, record.Installs.Put(tx, install))
}

func failureOf(install *record.Install, report protocol.InstallerReport) string {
	said := fmt.Sprintf("the installer failed while %s: %s.", report.Step, report.Failure)
	if !strings.Contains(report.Failure, "have an administrator run") {
		said += " When that is mended, have an administrator run `" + install.Again() + "`."
	}
	if report.Log != "" {
		said += " Its log ends: " + report.Log
	}
	return said
}

// beginStep stores what the steps before have done, and what must be true before this one writes.
func (s *Server) beginStep(tx *store.Tx, install *record.Install, host *api.Host, report protocol.InstallerReport) error {
	order := install.Order
	if report.Step == protocol.StepChoosingDisk {
		return nil
	}
	if order.Image != "" && report.Target == nil || order.Erase && report.Step != protocol.StepErasing && len(report.Erased) == 0 {
		return route.Errorf(http.StatusBadRequest, "the installer has skipped a step")
	}
	if order.Claim == "" && slices.Index(steps, report.Step) <= slices.Index(steps, protocol.StepWriting) {
		install.OS, install.Target = nil, report.Target
		record.Identities.Delete(tx, host.Name)
	}
	if order.Erase && report.Step != protocol.StepErasing {
		order.Erase, order.Erased, order.Known, install.Disks = false, true, nil, nil
		install.LastErase = &api.Erasure{Time: metav1.Now().Rfc3339Copy(), Disks: report.Erased}
		event := record.Event{Reason: "Erased", Message: fmt.Sprintf("every local disk (%d) was erased, since %s", len(report.Erased), order.Cause)}
		if err := cmp.Or(record.ClearHistory(tx, host.Name), record.AddEvent(tx, "Host", host, event)); err != nil {
			return err
		}
	}
	switch {
	case report.Step == protocol.StepConfiguring && order.Claim == "":
		return auth.PutJoinToken(tx, s.joinToken(tx, order.Attempt, report.Secret), host.Name, 3*s.bootTimeout)
	case report.Step == protocol.StepEntering:
		if order.Attempt.Stage, order.Attempt.Kexec = record.StageEntering, report.Kexec; !report.Kexec {
			order.Boots++
		}
	case report.Step == protocol.StepSwitchingOff && order.Image == "":
		install.Replace(tx, nil)
		install.Installer = ""
	}
	return nil
}

// joinToken follows from the installer's own secret, so that every manager gives the same and the store never has it.
func (s *Server) joinToken(view store.View, attempt record.Attempt, secret string) protocol.Token {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(attempt.ID))
	return protocol.Token{ID: attempt.TokenID(), Secret: hex.EncodeToString(mac.Sum(nil))[:26], Authority: pki.Fingerprint(s.site.Authority(view))}
}

func (s *Server) orderFor(view store.View, secret string) *protocol.InstallOrder {
	install := boundTo(view, secret)
	if !install.IsUnderWay() || install.Order.Attempt.Stage != record.StageRunning || isHeld(view, install.Name) {
		return nil
	}
	stored, site := install.Order, cmp.Or(record.SiteConfigs.Get(view, api.SiteConfigName), &api.SiteConfig{})
	order := &protocol.InstallOrder{
		ID: stored.Attempt.ID, Host: install.Name, Erase: stored.Erase, Known: stored.Known, Hint: record.Hosts.Get(view, install.Name).Spec.OS.Disk,
		Target: install.Target, KeepData: stored.Claim != "", NoKexec: install.NoKexec, Servers: serversOf(view),
	}
	if image := record.Images.Get(view, stored.Image); image != nil {
		order.Image = &image.Spec.Disk
	} else if stored.Image != "" {
		return nil
	}
	for _, key := range site.Spec.Provisioning.SSHKeys {
		order.SSHKeys = append(order.SSHKeys, strings.TrimSpace(key))
	}
	if !order.KeepData {
		order.JoinToken = s.joinToken(view, stored.Attempt, secret).Text()
	}
	return order
}
