package osimage

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/partition/gpt"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup/offsite"
	"github.com/muster/muster/internal/manager/managertest"
)

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func TestAnImageIsAddedOnceAndReachesEveryManager(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	second := s.AddManager("m2")
	dir, _ := makeDisk(t, 512, gpt.LinuxRootArm64)
	shell(t, dir, "mkdir installer; echo k >installer/kernel")
	from := Source{Disk: filepath.Join(dir, "raw"), Installer: dir}
	add := func(from Source) (outcome, said string, err error) {
		var progress strings.Builder
		outcome, err = Add(t.Context(), s.Client, "os", from, &progress)
		return outcome, progress.String(), err
	}
	_, _, err := add(from)
	refused(t, err, "the installer lacks its initramfs")
	shell(t, dir, "echo i >installer/initramfs")
	_, _, err = add(Source{Disk: from.Disk, Architecture: "amd64"})
	refused(t, err, "marked as one for arm64")

	if outcome, _, err := add(from); outcome != "created" || err != nil {
		t.Fatalf("the first add gave %q, %v", outcome, err)
	}
	image, err := s.Images().Get(t.Context(), "os", metav1.GetOptions{})
	must(t, err)
	if image.Spec.Architecture != "arm64" || len(image.Files()) != 3 {
		t.Fatalf("the Image is %+v", image.Spec)
	}
	third := s.AddManager("m3")
	for digest := range image.Files() {
		if held, err := second.HasFile(t.Context(), digest); !held {
			t.Errorf("a manager lacked %s when the Image was made: %v", digest, err)
		}
		s.Eventually("a later manager has the file", func() error {
			if held, _ := third.HasFile(t.Context(), digest); !held {
				return os.ErrNotExist
			}
			return nil
		})
		if owner := offsite.FilesOf(s.Records())[digest]; owner != "Image os" {
			t.Errorf("off-site copies take %s as that of %q", digest, owner)
		}
	}

	if outcome, said, err := add(from); outcome != "unchanged" || strings.Contains(said, "Uploading") || err != nil {
		t.Errorf("the second add gave %q, %v and said %q", outcome, err, said)
	}
	_, _, err = add(Source{Disk: from.Disk})
	refused(t, err, "an Image never changes")

	changed := image.DeepCopy()
	changed.Spec.Installer = nil
	_, err = s.Images().Update(t.Context(), changed, metav1.UpdateOptions{})
	refused(t, err, "cannot change")
	hollow := &api.Image{ObjectMeta: metav1.ObjectMeta{Name: "hollow"}, Spec: changed.Spec}
	hollow.Spec.Disk.Digest = "sha256:" + strings.Repeat("0", 64)
	_, err = s.Images().Create(t.Context(), hollow, metav1.CreateOptions{})
	refused(t, err, "does not hold this file")
	hollow.Spec.Disk.SectorSize, hollow.Spec.Installer = 1024, image.Spec.Installer[:1]
	_, err = s.Images().Create(t.Context(), hollow, metav1.CreateOptions{})
	refused(t, err, "must be 512 or 4096")
	refused(t, err, "needs both kernel and initramfs")
	must(t, s.Images().Delete(t.Context(), "os", metav1.DeleteOptions{}))
}

func TestImagesWaitForTheStoresFormat(t *testing.T) {
	t.Parallel()
	dir, _ := makeDisk(t, 512, gpt.LinuxFilesystem)
	_, err := Add(t.Context(), managertest.NewSiteAtFormat(t, 1).Client, "os", Source{Disk: filepath.Join(dir, "raw")}, io.Discard)
	refused(t, err, "needs format 2")
}
