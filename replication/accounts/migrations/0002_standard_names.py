from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.RenameField(
            model_name="user",
            old_name="password_given_by",
            new_name="password_issued_by",
        ),
        migrations.RenameField(
            model_name="user",
            old_name="password_given_at",
            new_name="password_issued_at",
        ),
        migrations.RenameField(
            model_name="user",
            old_name="resets",
            new_name="credential_version",
        ),
        migrations.RenameField(
            model_name="user",
            old_name="enrol_until",
            new_name="mfa_enrollment_deadline",
        ),
        migrations.RenameField(
            model_name="user",
            old_name="demo",
            new_name="is_demo",
        ),
        migrations.RenameField(
            model_name="guess",
            old_name="at",
            new_name="created_at",
        ),
        migrations.RenameModel(
            old_name="Guess",
            new_name="AuthenticationAttempt",
        ),
    ]
