"""Who is acting, and what they may do. Every part of the facade asks here first."""

from dataclasses import dataclass
from typing import Literal

from bigtool.errors import Forbidden
from bigtool.runs.host import Host
from bigtool.runs.moves import Moves
from bigtool.runs.services import Services
from bigtool.settings import TeamSettings
from bigtool.storage.threads import ThreadInfo, no_thread

Role = Literal["member", "approver", "admin"]


@dataclass(frozen=True)
class Person:
    name: str
    role: Role


LOCAL = Person("local", "admin")  # whoever can open the database needs no sign-in


def person_named(email: str, team: TeamSettings) -> Person:
    name = _folded(email)
    user, _, domain = name.rpartition("@")
    lists: dict[Role, list[str]] = {"admin": team.admins, "approver": team.approvers, "member": team.members}
    for role, listed in lists.items():
        if user and domain and {name, domain, f"@{domain}", f"*@{domain}"} & set(map(_folded, listed)):
            return Person(name, role)
    raise Forbidden(
        f"{name or 'This account'} is not on this team. Ask an admin to list it under [team] in bigtool.toml."
    )


def _folded(address: str) -> str:
    """Only A to Z: str.lower() would turn the Kelvin sign into "k", and a stranger's address into a member's."""
    return "".join(letter.lower() if letter.isascii() else letter for letter in address.strip())


@dataclass(frozen=True)
class Access:
    """The services, as one person may use them."""

    services: Services
    host: Host
    email: str | None = None

    @property
    def person(self) -> Person:
        """Looked up each time, so that a change of role holds at once."""
        return LOCAL if self.email is None else person_named(self.email, self.services.settings.file.team)

    @property
    def only_threads_of(self) -> str | None:
        """Approvers and admins see every thread, since they decide its calls."""
        return self.person.name if self.person.role == "member" else None

    def require_admin(self, action: str) -> None:
        if self.person.role != "admin":
            raise Forbidden(f"Only an admin may {action}. Ask one.")

    def readable(self, thread_id: str) -> ThreadInfo:
        thread, member = self.services.threads.get(thread_id), self.only_threads_of
        if member and member != thread.owner and member not in self.services.threads.shared_with(thread_id):
            raise no_thread(thread_id)
        return thread

    def may_change(self, thread: ThreadInfo) -> bool:
        return self.person.role == "admin" or self.person.name == thread.owner

    def may_decide(self, thread: ThreadInfo) -> bool:
        return self.person.role == "approver" or self.may_change(thread)

    def changeable(self, thread_id: str) -> ThreadInfo:
        thread = self.readable(thread_id)
        if not self.may_change(thread):
            raise Forbidden(f"Only its owner, {thread.owner}, or an admin may change this thread. Start your own.")
        return thread

    def decidable(self, thread_id: str) -> ThreadInfo:
        thread = self.readable(thread_id)
        if not self.may_decide(thread):
            raise Forbidden(f"Only its owner, {thread.owner}, or an approver may decide this thread's calls.")
        return thread

    def moves(self, thread: ThreadInfo) -> Moves:
        return Moves(self.services, self.host, thread.id, self.person.name)
