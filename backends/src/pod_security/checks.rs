//! The checks. Each says what is wrong with a Pod, if anything is.
//!
//! Their messages equal Kubernetes', so that what people have learnt or automated still applies.

use std::collections::BTreeSet;

use serde_json::Value;

use super::pod::{Offenders, Pod, items, joined, named, plural, quoted, text};

/// An ID, the first release that has the check, and the check.
type Check = (&'static str, u32, fn(&Pod<'_>) -> Option<String>);

pub(super) const BASELINE: [Check; 12] = [
    ("appArmorProfile", 0, app_armor),
    ("capabilities_baseline", 0, default_capabilities),
    ("hostNamespaces", 0, host_namespaces),
    ("hostPathVolumes", 0, host_paths),
    ("hostPorts", 0, host_ports),
    ("hostProbesAndHostLifecycle", 34, probe_hosts),
    ("privileged", 0, privileged),
    ("procMount", 0, |pod| {
        proc_mount(pod).filter(|_| !pod.is_exempt_by_user_namespace())
    }),
    ("seLinuxOptions", 0, se_linux),
    ("seccompProfile_baseline", 0, unconfined_seccomp),
    ("sysctls", 0, sysctls),
    ("windowsHostProcess", 0, host_process),
];

pub(super) const RESTRICTED: [Check; 7] = [
    ("allowPrivilegeEscalation", 0, escalation),
    ("capabilities_restricted", 22, dropped_capabilities),
    ("procMount_restricted", 35, proc_mount),
    ("restrictedVolumes", 0, volume_types),
    ("runAsNonRoot", 0, non_root),
    ("runAsUser", 23, root_user),
    ("seccompProfile_restricted", 0, required_seccomp),
];

#[rustfmt::skip]
const DEFAULT_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE",
    "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
];

/// Each with the first release that allows it.
const SAFE_SYSCTLS: [(&str, u32); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
];

#[rustfmt::skip]
const SAFE_VOLUMES: [&str; 9] = [
    "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim",
    "projected", "secret",
];

/// The type of an AppArmor or seccomp profile that confines nothing.
fn loose_type(profile: &Value) -> Option<&str> {
    let kind = text(&profile["type"]);
    (!profile.is_null() && !matches!(kind, "RuntimeDefault" | "Localhost")).then_some(kind)
}

/// Who sets such a profile under `key`, and the types that they set.
fn loose_profiles<'a>(pod: &Pod<'a>, key: &str) -> (Option<String>, BTreeSet<&'a str>) {
    let types = pod
        .contexts()
        .filter_map(|context| loose_type(&context[key]));
    (
        pod.setters(|context| loose_type(&context[key]).is_some()),
        types.collect(),
    )
}

fn app_armor(pod: &Pod<'_>) -> Option<String> {
    let annotations = pod.annotations.as_object().into_iter().flatten();
    let loose = annotations.filter(|(key, value)| {
        key.starts_with("container.apparmor.security.beta.kubernetes.io/")
            && !matches!(text(value), "" | "runtime/default")
            && !text(value).starts_with("localhost/")
    });
    let loose = BTreeSet::from_iter(loose.map(|(key, value)| format!("{key}={value}")));
    let (setters, types) = loose_profiles(pod, "appArmorProfile");
    let by_annotation = (!loose.is_empty()).then(|| plural("annotation", loose.len()));
    let who = joined([setters, by_annotation], " and ")?;
    let what = plural("forbidden AppArmor profile", types.len() + loose.len());
    let values = quoted(types.into_iter().map(String::from).chain(loose));
    Some(format!(
        "{what} ({who} must not set AppArmor profile type to {values})"
    ))
}

fn added_capabilities(pod: &Pod<'_>, allowed: &[&str]) -> Option<String> {
    let Offenders { names, values } = Offenders::among(pod.containers(), |one| {
        let added = items(&one["securityContext"]["capabilities"]["add"]).map(text);
        added.filter(|name| !allowed.contains(name))
    })?;
    let (who, values) = (named("container", names), quoted(values));
    Some(format!(
        "{who} must not include {values} in securityContext.capabilities.add"
    ))
}

fn default_capabilities(pod: &Pod<'_>) -> Option<String> {
    let detail = added_capabilities(pod, &DEFAULT_CAPABILITIES)?;
    Some(format!("non-default capabilities ({detail})"))
}

fn dropped_capabilities(pod: &Pod<'_>) -> Option<String> {
    let keeps_some =
        |context: &Value| !items(&context["capabilities"]["drop"]).any(|one| one == "ALL");
    let keeping = pod.containers_where(keeps_some);
    let keeping =
        keeping.map(|who| format!("{who} must set securityContext.capabilities.drop=[\"ALL\"]"));
    let detail = joined(
        [keeping, added_capabilities(pod, &["NET_BIND_SERVICE"])],
        "; ",
    )?;
    (!pod.is_exempt_as_windows()).then(|| format!("unrestricted capabilities ({detail})"))
}

fn host_namespaces(pod: &Pod<'_>) -> Option<String> {
    let shared = |key| (pod.spec[key] == true).then(|| format!("{key}=true"));
    let detail = joined(["hostNetwork", "hostPID", "hostIPC"].map(shared), ", ")?;
    Some(format!("host namespaces ({detail})"))
}

fn host_paths(pod: &Pod<'_>) -> Option<String> {
    let of_host = items(&pod.spec["volumes"]).filter(|one| !one["hostPath"].is_null());
    let names = Vec::from_iter(of_host.map(|one| text(&one["name"])));
    (!names.is_empty()).then(|| format!("hostPath volumes ({})", named("volume", names)))
}

/// A volume that names no source is an `emptyDir`.
fn volume_types(pod: &Pod<'_>) -> Option<String> {
    let found = Offenders::among(items(&pod.spec["volumes"]), |volume| {
        let sources = volume.as_object().into_iter().flatten();
        let sources = sources.filter(|(key, source)| *key != "name" && !source.is_null());
        sources
            .map(|(key, _)| &**key)
            .filter(|key| !SAFE_VOLUMES.contains(key))
    })?;
    let (who, types) = (
        found.using("volume", "restricted volume type"),
        quoted(&found.values),
    );
    Some(format!("restricted volume types ({who} {types})"))
}

fn host_ports(pod: &Pod<'_>) -> Option<String> {
    let found = Offenders::among(pod.containers(), |one| {
        let ports = items(&one["ports"]).map(|port| &port["hostPort"]);
        ports.filter(|port| !port.is_null() && **port != 0)
    })?;
    let who = found.using("container", "hostPort");
    Some(format!(
        "hostPort ({who} {})",
        Vec::from_iter(found.values).join(", ")
    ))
}

fn probe_hosts(pod: &Pod<'_>) -> Option<String> {
    const WHAT: &str = "probe or lifecycle host";
    let mut found = Offenders::among(pod.containers(), |one| {
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|key| &one[key]);
        let hooks = ["postStart", "preStop"].map(|key| &one["lifecycle"][key]);
        let actions = probes.into_iter().chain(hooks);
        let targets = actions.flat_map(|action| [&action["httpGet"], &action["tcpSocket"]]);
        targets
            .map(|target| text(&target["host"]))
            .filter(|host| !host.is_empty())
    })?;
    found.names.sort_unstable();
    let (who, hosts) = (found.using("container", WHAT), quoted(&found.values));
    Some(format!("{WHAT} ({who} {hosts})"))
}

fn privileged(pod: &Pod<'_>) -> Option<String> {
    let who = pod.containers_where(|context| context["privileged"] == true)?;
    Some(format!(
        "privileged ({who} must not set securityContext.privileged=true)"
    ))
}

fn proc_mount(pod: &Pod<'_>) -> Option<String> {
    let Offenders { names, values } = Offenders::among(pod.containers(), |one| {
        one["securityContext"]["procMount"]
            .as_str()
            .filter(|kind| *kind != "Default")
    })?;
    let (who, values) = (named("container", names), quoted(values));
    Some(format!(
        "procMount ({who} must not set securityContext.procMount to {values})"
    ))
}

fn se_linux(pod: &Pod<'_>) -> Option<String> {
    fn option<'a>(context: &'a Value, key: &str) -> &'a str {
        text(&context["seLinuxOptions"][key])
    }
    let is_forbidden = |kind: &str| match kind {
        "" | "container_t" | "container_init_t" | "container_kvm_t" => false,
        "container_engine_t" => pod.release < 31,
        _ => true,
    };
    let sets = |context: &Value, key: &str| !option(context, key).is_empty();
    let who = pod.setters(|context| {
        is_forbidden(option(context, "type")) || sets(context, "user") || sets(context, "role")
    })?;
    let types = pod.contexts().map(|context| option(context, "type"));
    let types = BTreeSet::from_iter(types.filter(|kind| is_forbidden(kind)));
    let types = (!types.is_empty()).then(|| named("type", types));
    let [user, role] = ["user", "role"].map(|key| {
        let is_set = pod.contexts().any(|context| sets(context, key));
        is_set.then(|| format!("{key} may not be set"))
    });
    let what = joined([types, user, role], "; ")?;
    Some(format!(
        "seLinuxOptions ({who} set forbidden securityContext.seLinuxOptions: {what})"
    ))
}

fn unconfined_seccomp(pod: &Pod<'_>) -> Option<String> {
    let (who, types) = loose_profiles(pod, "seccompProfile");
    let (who, types) = (who?, quoted(types));
    Some(format!(
        "seccompProfile ({who} must not set securityContext.seccompProfile.type to {types})"
    ))
}

fn required_seccomp(pod: &Pod<'_>) -> Option<String> {
    let missing = || {
        let lacks = |context: &Value| context["seccompProfile"].is_null();
        let who = pod.containers_where(|context| lacks(context) && lacks(pod.context()))?;
        Some(format!(
            "seccompProfile (pod or {who} must set securityContext.seccompProfile.type \
             to \"RuntimeDefault\" or \"Localhost\")"
        ))
    };
    unconfined_seccomp(pod)
        .or_else(missing)
        .filter(|_| !pod.is_exempt_as_windows())
}

fn sysctls(pod: &Pod<'_>) -> Option<String> {
    let is_safe = |name| {
        SAFE_SYSCTLS
            .iter()
            .any(|&(safe, since)| safe == name && pod.release >= since)
    };
    let names = items(&pod.context()["sysctls"]).map(|one| text(&one["name"]));
    let detail = joined(
        names.map(|name| (!is_safe(name)).then(|| name.into())),
        ", ",
    )?;
    Some(format!("forbidden sysctls ({detail})"))
}

fn host_process(pod: &Pod<'_>) -> Option<String> {
    let who = pod.setters(|context| context["windowsOptions"]["hostProcess"] == true)?;
    Some(format!(
        "hostProcess ({who} must not set securityContext.windowsOptions.hostProcess=true)"
    ))
}

fn escalation(pod: &Pod<'_>) -> Option<String> {
    const KEY: &str = "allowPrivilegeEscalation";
    let who = pod.containers_where(|context| context[KEY] != false)?;
    (!pod.is_exempt_as_windows())
        .then(|| format!("{KEY} != false ({who} must set securityContext.{KEY}=false)"))
}

fn non_root(pod: &Pod<'_>) -> Option<String> {
    const KEY: &str = "runAsNonRoot";
    let detail = match pod.setters(|context| context[KEY] == false) {
        Some(who) => format!("{who} must not set securityContext.{KEY}=false"),
        None => {
            let who =
                pod.containers_where(|context| context[KEY] != true && pod.context()[KEY] != true)?;
            format!("pod or {who} must set securityContext.{KEY}=true")
        }
    };
    (!pod.is_exempt_by_user_namespace()).then(|| format!("{KEY} != true ({detail})"))
}

fn root_user(pod: &Pod<'_>) -> Option<String> {
    let who = pod.setters(|context| context["runAsUser"] == 0)?;
    (!pod.is_exempt_by_user_namespace())
        .then(|| format!("runAsUser=0 ({who} must not set runAsUser=0)"))
}
