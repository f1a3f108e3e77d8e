package backups_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
)

func shelfOf(m *managertest.Manager) backup.Dir {
	return backup.Dir(filepath.Join(m.Dir, backup.DirName))
}

func awaitCondition(s *managertest.Site, conditionType, reason string) (message string) {
	s.T.Helper()
	s.Eventually(conditionType+" has the reason "+reason, func() error {
		config, err := s.SiteConfigs().Get(s.T.Context(), api.SiteConfigName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		found := meta.FindStatusCondition(config.Status.Conditions, conditionType)
		if found == nil || found.Reason != reason || found.ObservedGeneration != config.Generation {
			return fmt.Errorf("it is %+v", found)
		}
		message = found.Message
		return nil
	})
	return message
}

func patchBackup(s *managertest.Site, spec string) error {
	_, err := s.SiteConfigs().Patch(s.T.Context(), api.SiteConfigName, types.MergePatchType, []byte(`{"spec": {"backup": `+spec+`}}`), metav1.PatchOptions{})
	return err
}

func TestEveryManagerBacksUpNewClustersUnasked(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	managers := []*managertest.Manager{s.First, s.AddManager("m2")}
	const clusters = 12
	s.AddHosts(clusters)
	began := time.Now()
	for i := range clusters {
		s.CreateCluster(fmt.Sprint("c", i), 1, 0)
	}
	for _, m := range managers {
		s.Eventually(m.Name+" has a backup with every cluster's keys", func() error {
			file, err := os.Open(shelfOf(m).Path(must(shelfOf(m).List()).Newest()))
			if err != nil {
				return err
			}
			defer file.Close()
			if keys := must(backup.Read(file)).Names(record.Authorities.Kind); len(keys) != clusters {
				return fmt.Errorf("its newest has %d", len(keys))
			}
			return nil
		})
		// However slow the machine is, there is at most one extra backup in ten seconds.
		all := must(shelfOf(m).List())
		if extras := len(all) - len(all.Scheduled()); len(all.Scheduled()) == 0 || extras > 2+int(time.Since(began)/(10*time.Second)) {
			t.Errorf("%s has %v", m.Name, all)
		}
	}
}

func TestAManagerPrunesOnlyItsOwnScheduledBackups(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	shelf, own := shelfOf(s.First), backup.SeriesOf(s.Records())
	var spared []string
	plant := func(age time.Duration, series backup.Series) string {
		path := shelf.Path(backup.Entry{Taken: time.Now().Add(-age), Scheduled: true, Revision: 2, Series: series})
		s.Must(errors.Join(os.MkdirAll(string(shelf), 0o700), os.WriteFile(path, nil, 0o600)))
		return path
	}
	old := plant(50*time.Hour, own)
	for _, series := range []backup.Series{{Site: "0123456789ab", Epoch: own.Epoch}, {Site: own.Site, Epoch: "e1.0123abcd"}} {
		spared = append(spared, plant(60*time.Hour, series))
	}
	spared = append(spared, plant(-24*time.Hour, own), filepath.Join(string(shelf), "by-hand.backup"))
	s.Must(os.WriteFile(spared[3], nil, 0o600))

	s.Must(patchBackup(s, `{"every": "10s", "keep": 1}`))
	seen := map[backup.Entry]bool{}
	s.Eventually("a second scheduled backup has taken the place of the first", func() error {
		scheduled := must(shelf.List()).Of(own, time.Now()).Scheduled()
		if len(scheduled) == 1 && shelf.Path(scheduled[0]) != old {
			seen[scheduled[0]] = true
		}
		if len(seen) < 2 {
			return fmt.Errorf("there are %v", scheduled)
		}
		return nil
	})
	for _, path := range spared {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
}

func TestExtraBackupsNeverPushOutScheduledOnes(t *testing.T) {
	var all backup.Entries
	for i, cause := range "eSeS" + strings.Repeat("e", 100) {
		all = append(all, backup.Entry{Revision: uint64(i), Scheduled: cause == 'S'})
	}
	surplus := all.Surplus(2)
	if kept := slices.DeleteFunc(all, func(e backup.Entry) bool { return slices.Contains(surplus, e) }); len(kept.Scheduled()) != 2 || len(kept) != 10 || kept.Newest().Revision != 103 {
		t.Errorf("these are kept: %v", kept)
	}
}

func TestTheConditionsShowWithoutASiteConfig(t *testing.T) {
	t.Parallel()
	destination := t.TempDir()
	s := managertest.NewSite(t)
	if message := awaitCondition(s, api.SiteCopiedOffSite, api.ReasonNoDestination); !strings.Contains(message, "spec.backup.to") {
		t.Errorf("no next step is in: %s", message)
	}
	if err := s.SiteConfigs().Delete(t.Context(), api.SiteConfigName, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("deleting a SiteConfig that nobody wrote: %v", err)
	}
	broken := s.NewManager("m2")
	s.Must(os.Symlink("nowhere/at-all", string(shelfOf(broken))))
	broken.Start()
	if message := awaitCondition(s, api.SiteBackedUp, api.ReasonBackupFailed); !strings.Contains(message, "manager m2") {
		t.Errorf("the manager is not named in: %s", message)
	}
	s.Must(patchBackup(s, fmt.Sprintf(`{"to": "file://%s"}`, destination)))
	awaitCondition(s, api.SiteCopiedOffSite, api.ReasonReady)
	awaitCondition(s, api.SiteBackedUp, api.ReasonBackupFailed)
	s.Must(os.Remove(string(shelfOf(broken))))
	awaitCondition(s, api.SiteBackedUp, api.ReasonReady)
}

func TestTheCredentialsReachNoTenant(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	// Without its second key the login is never used, so nothing is dialled.
	secret, err := s.Secrets("shop").Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "s3"}, StringData: map[string]string{"AWS_SECRET_ACCESS_KEY": "hunter2"},
	}, metav1.CreateOptions{})
	s.Must(err)
	s.Must(patchBackup(s, `{"to": "s3://bucket", "endpoint": "http://127.0.0.1:1", "credentials": {"namespace": "shop", "name": "s3"}}`))
	awaitCondition(s, api.SiteCopiedOffSite, api.ReasonCopyFailed)

	view, tenant := s.Records(), &auth.Caller{Role: api.RoleTenant, Namespaces: []string{"shop"}}
	if shown := fmt.Sprintf("%+v %+v", tenant.Show(view, secret), tenant.Show(view, record.SiteConfigs.Get(view, api.SiteConfigName))); strings.Contains(shown, "s3") {
		t.Errorf("the tenant sees %s", shown)
	}
	cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}}
	cluster.Spec.Manifests = []api.Manifest{{Secret: "s3"}}
	if manifests, err := plan.Manifests(view, cluster); err == nil {
		t.Errorf("a plan would hold %v", manifests)
	}
}

func TestABadDestinationIsRefusedWithoutRepeatingItsPassword(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	for spec, words := range map[string]string{
		`{"to": "/mnt/backups"}`:                    "file:///mnt/backups",
		`{"to": "file://mnt/backups"}`:              "file:///mnt/backups",
		`{"to": "file:///"}`:                        "file:///mnt/backups",
		`{"to": "https://s3.example/bucket"}`:       "is the endpoint",
		`{"to": "s3://bucket/../other"}`:            "spec.backup.to",
		`{"to": "s3://bucket"}`:                     "spec.backup.credentials: Required",
		`{"to": "s3://key:hunter2@bucket"}`:         "no user or password",
		`{"endpoint": "https://key:hunter2@s3"}`:    "no user or password",
		`{"to": "file:///mnt", "region": "europe"}`: "are for S3",
		`{"keep": -1}`:                              "spec.backup.keep",
		`{"every": "1s"}`:                           "spec.backup.every",
	} {
		if said := fmt.Sprint(patchBackup(s, spec)); !strings.Contains(said, words) || strings.Contains(said, "hunter2") {
			t.Errorf("%s: want %q in: %s", spec, words, said)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
