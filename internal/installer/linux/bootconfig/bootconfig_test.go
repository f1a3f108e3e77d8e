package bootconfig

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

// header has the shape of what grub-mkconfig writes before the entries.
const header = `# DO NOT EDIT, it's generated
if [ -s $prefix/grubenv ]; then
  load_env
fi
if [ "${next_entry}" ] ; then
   set default="${next_entry}"
   set next_entry=
else
   set default="DEFAULT"
fi
function savedefault {
  if [ -z "${boot_once}" ]; then saved_entry="${chosen}"; save_env saved_entry; fi
}
function gfxmode {
	if [ "${1}" = "keep" ]; then set vt_handoff=vt.handoff=7; else set vt_handoff= ; fi
}
`

const debianEntries = `menuentry 'Debian GNU/Linux' --class debian $menuentry_id_option 'simple-1' {
	if [ x$grub_platform = xxen ]; then insmod xzio; fi
	search --no-floppy --fs-uuid --set=root 1234
	echo	'Loading Linux {new} ...'
	linux	/boot/new root=UUID=1234 ro  console=ttyS0,115200 ds=nocloud\;i=1 $vt_handoff
	initrd	/boot/microcode /boot/new.img
}
submenu 'Advanced options' $menuentry_id_option 'advanced-1' {
	menuentry 'Debian, with the old Linux' $menuentry_id_option 'old-1' {
		linux /boot/old root=UUID=1234 ro
	}
}
if [ "$grub_platform" = "efi" ]; then
	menuentry 'Firmware' { fwsetup; }
fi
`

const ubuntuEntries = `menuentry 'Ubuntu' {
	gfxmode $linux_gfx_mode
	if [ "${initrdfail}" = 1 ]; then
		linux	/new root=PARTUUID=abcd ro console=tty1
		initrd	/new.img
	else
		linux	/new root=PARTUUID=abcd ro console=tty1 panic=-1
	fi
	initrdfail
}
`

const redHatEntries = `set tuned_params="skew_tick=1"
if [ -n "${boot_counter}" -a "${boot_success}" = "0" ]; then
  set default=1
fi
if [ -z "${kernelopts}" ]; then
  set kernelopts="root=/dev/fallback ro "
fi
insmod blscfg
blscfg
`

const stub = "search.fs_uuid 1234 root\nset prefix=($root)'/boot/grub'\nconfigfile $prefix/grub.cfg\n"

type files = map[string]string

func withDefault(entry string) string { return strings.Replace(header, "DEFAULT", entry, 1) }

func debian(config, saved string) []files {
	return []files{
		{"EFI/debian/grub.cfg": stub},
		{"boot/grub/grub.cfg": config, "boot/grub/grubenv": saved, "boot/new": "", "boot/new.img": "", "boot/microcode": "", "boot/old": ""},
	}
}

func redHat(saved string) []files {
	entry := func(name string) string {
		return "title Linux\nlinux /" + name + "\ninitrd /" + name + ".img $tuned_initrd\noptions $kernelopts $tuned_params\n"
	}
	return []files{{"EFI/redhat/grub.cfg": stub, "EFI/redhat/grubenv": "# GRUB Environment Block\n" + saved + "\n####"}, {
		"grub2/grub.cfg":                  withDefault("${saved_entry}") + redHatEntries,
		"loader/entries/id-0-rescue.conf": entry("rescue"), "loader/entries/id-5.14.conf": entry("new"), "loader/entries/id-5.9.conf": entry("old"),
		"new": "", "new.img": "", "old": "", "old.img": "",
	}}
}

func onlyEntry(body string) []files { return debian("menuentry x {\n"+body+"\n}\n", "") }

func partitions(disk []files) (all []fs.FS) {
	for _, contents := range disk {
		partition := fstest.MapFS{}
		for name, content := range contents {
			partition[name] = &fstest.MapFile{Data: []byte(content)}
		}
		all = append(all, partition)
	}
	return all
}

func TestFindsTheDefaultEntry(t *testing.T) {
	const debianDefault = "boot/new | boot/microcode boot/new.img | root=UUID=1234 ro console=ttyS0,115200 ds=nocloud;i=1"
	for name, c := range map[string]struct {
		disk []files
		want string
	}{
		"Debian":                 {debian(withDefault("0")+debianEntries, ""), debianDefault},
		"Windows' line ends":     {debian(strings.ReplaceAll(withDefault("0")+debianEntries, "\n", "\r\n"), ""), debianDefault},
		"nothing saved yet":      {debian(withDefault("${saved_entry}")+debianEntries, ""), debianDefault},
		"a saved entry":          {debian(withDefault("${saved_entry}")+debianEntries, "saved_entry=advanced-1>old-1\n"), "boot/old |  | root=UUID=1234 ro"},
		"an entry by its number": {debian(withDefault("1>0")+debianEntries, ""), "boot/old |  | root=UUID=1234 ro"},
		"Ubuntu's cloud image": {
			[]files{{"etc/fstab": ""}, {"EFI/ubuntu/grub.cfg": stub}, {"grub/grub.cfg": withDefault("0") + ubuntuEntries, "new": "", "new.img": ""}},
			"new | new.img | root=PARTUUID=abcd ro console=tty1",
		},
		"Red Hat":                    {redHat("saved_entry=id-5.9\nkernelopts=root=UUID=1 ro"), "old | old.img | root=UUID=1 ro skew_tick=1"},
		"Red Hat without kernelopts": {redHat("saved_entry=id-5.14"), "new | new.img | root=/dev/fallback ro skew_tick=1"},
		"no menu": {
			[]files{{"EFI/debian/grub.cfg": "search --label root --set root\nlinux /vmlinuz root=LABEL=root \\\n ro\ninitrd /initrd.img\nboot"}, {"vmlinuz": "", "initrd.img": ""}},
			"vmlinuz | initrd.img | root=LABEL=root ro",
		},
		"systemd-boot": {
			[]files{{
				"loader/loader.conf": "timeout 3\ndefault b-*\n", "loader/entries/a-1.conf": "linux /a\noptions x",
				"loader/entries/b-1.conf": "# a comment\nlinux /b\ninitrd /c\ninitrd /d\noptions root=/dev/x\noptions rw\n", "a": "", "b": "", "c": "", "d": "",
			}},
			"b | c d | root=/dev/x rw",
		},
	} {
		t.Run(name, func(t *testing.T) {
			entry, err := Default(partitions(c.disk))
			if err != nil {
				t.Fatal(err)
			}
			if got := entry.Kernel + " | " + strings.Join(entry.Initrds, " ") + " | " + entry.CommandLine; got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if _, err := fs.Stat(entry.Partition, entry.Kernel); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestRefusesWhatIsUncertain(t *testing.T) {
	for want, disk := range map[string][]files{
		"no entry in a grub.cfg":         {{"EFI/debian/grub.cfg": stub}},
		"$extra is not set":              onlyEntry("linux /boot/new $extra"),
		"$first is decided while":        onlyEntry("if [ -f /first ]; then set first=yes; fi\nlinux /boot/new $first"),
		"refers to too many":             onlyEntry("set a=$a$a\nlinux /boot/new $a"),
		"needs quotes":                   onlyEntry(`linux /boot/new acpi_osi="Windows 2020"`),
		"kernel or initrd is decided":    onlyEntry("if cpuid -l; then linux /boot/new ro; else linux /boot/old ro; fi"),
		"loads more than Linux":          onlyEntry("multiboot2 /boot/xen"),
		"names no kernel":                onlyEntry("linux"),
		"exactly one kernel":             onlyEntry("fwsetup"),
		"0 partitions have boot/gone":    onlyEntry("linux /boot/gone ro"),
		"2 partitions have boot/new":     append(onlyEntry("linux /boot/new ro"), files{"boot/new": ""}),
		"default entries differ":         append(onlyEntry("linux /boot/new ro"), files{"grub/grub.cfg": "linux /boot/new rw"}),
		`the default, "gone"`:            debian(withDefault("gone")+debianEntries, ""),
		`the default, "2"`:               debian(withDefault("2")+debianEntries, ""),
		"for the next boot only":         debian(withDefault("0")+debianEntries, "next_entry=1\n"),
		"larger than 1 MiB":              debian(strings.Repeat("{ ", 1<<20), ""),
		"2 of the files in loader":       redHat("saved_entry=gone"),
		"default entry is decided while": redHat("saved_entry=id-5.14\nboot_counter=0"),
		"unified kernel image":           {{"EFI/Linux/linux.efi": "", "loader/entries/a.conf": "linux /a\noptions ro", "a": ""}},
	} {
		if entry, err := Default(partitions(disk)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %s %s and the error %v, want one with %q", entry.Kernel, entry.CommandLine, err, want)
		}
	}
}
